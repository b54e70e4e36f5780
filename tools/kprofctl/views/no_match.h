/* Explains an empty answer to the user. */
#pragma once

#include "tools/kprofctl/cli/filter_list.h"

/* Prints on stderr why these filters may have matched nothing, and what to try. */
void no_match_hint(const struct filter_list *filters);
