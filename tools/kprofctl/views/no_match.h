/* What to tell someone whose answer is empty. */
#pragma once

#include "tools/kprofctl/cli/filter_list.h"

/* A hint on stderr, for an answer with no records. */
void no_match_hint(const struct filter_list *filters);
