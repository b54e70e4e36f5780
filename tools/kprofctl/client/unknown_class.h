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

/* The time of some kernels, by whether their class is known. A zeroed one is empty. */
struct class_times {
	double all_ns;
	double unknown_ns;
	/* This is borrowed from the group of unknown class that has the most time. */
	const Kprof__Kernel *largest_unknown;
	uint64_t largest_ns;
};

/* Adds the time of one group. Anything but a kernel is left out, and `kernel` may be NULL. */
void class_times_add(struct class_times *times, const Kprof__Kernel *kernel, uint64_t total_ns);
/* Adds the caveat of unknown_class_warn, for groups that were added up one by one. */
void class_times_warn(struct caveat_list *caveats, const struct class_times *times,
		      const char *treatment);
