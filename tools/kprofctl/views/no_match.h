/* Explains an empty answer to the user. */
#pragma once

#include "proto/control.pb-c.h"
#include "tools/kprofctl/cli/filter_list.h"

/* Prints on stderr why the answer with this coverage may be empty, and what to try. */
void no_match_hint(const struct filter_list *filters, const Kprof__Coverage *coverage);
