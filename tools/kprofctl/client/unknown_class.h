/* Warns when much of an answer's time is in kernels whose class is not known. */
#pragma once

#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/client/answer.h"

/*
 * Fetches the kernels that the filters select, for unknown_class_warn. The caller releases
 * *kernels, also after a failure. Returns an exit status, and prints any error.
 */
int unknown_class_fetch(const struct session *session, const struct filter_list *filters,
			struct answer *kernels);
/*
 * Adds a caveat if over a tenth of the time in `kernels` is of unknown class. `treatment` says
 * what the answer does with that time, as in "counts as compute". `kernels` must be grouped by
 * kernel, and may be empty.
 */
void unknown_class_warn(struct caveat_list *caveats, const struct answer *kernels,
			const char *treatment);
