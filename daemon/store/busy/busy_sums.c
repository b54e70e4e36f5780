/* Measures a set of intervals minute by minute, and cuts out what it has measured. */
#include "daemon/store/busy/busy_sums.h"

#include <sys/param.h>

/* Returns NULL if there is no room for another minute. */
static struct busy_rollup *minute_for(struct busy_sums *sums, uint64_t time_ns)
{
	if (sums->count &&
	    sums->minutes[sums->count - 1].extent.from_ns / MINUTE_NS == time_ns / MINUTE_NS)
		return &sums->minutes[sums->count - 1];
	if (sums->count == BUSY_SUMS_MINUTES)
		return NULL;
	sums->minutes[sums->count] = BUSY_ROLLUP_EMPTY;
	return &sums->minutes[sums->count++];
}

static void measure(const struct interval_set *set, struct window slice, struct busy_rollup *minute)
{
	const struct intervals *lists[BUSY_MEASURE_COUNT];
	uint64_t lengths_ns[BUSY_MEASURE_COUNT];
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++) {
		lists[measure] = interval_set_of(set, measure);
		int same = 0;
		while (lists[same] != lists[measure])
			same++;
		lengths_ns[measure] = same < measure ? lengths_ns[same]
						     : intervals_length_ns(lists[measure], slice);
		minute->ns[measure] += lengths_ns[measure];
	}
	minute->extent = window_hull(minute->extent, intervals_hull(lists[BUSY_ANY], slice));
}

int busy_sums_take(struct busy_sums *sums, struct interval_set *set, uint64_t until_ns)
{
	int rc = interval_set_settle(set);
	if (rc < 0)
		return rc;
	const struct intervals *any = interval_set_of(set, BUSY_ANY);
	struct window taken = {sums->window.until_ns, sums->window.until_ns};
	for (;;) {
		struct window slice =
			intervals_hull(any, (struct window){taken.until_ns, until_ns});
		struct busy_rollup *minute =
			window_is_empty(slice) ? NULL : minute_for(sums, slice.from_ns);
		if (!minute)
			break;
		slice.until_ns = MIN(slice.until_ns, (slice.from_ns / MINUTE_NS + 1) * MINUTE_NS);
		measure(set, slice, minute);
		taken.until_ns = slice.until_ns;
	}
	sums->window.until_ns = taken.until_ns;
	return interval_set_cut_out(set, taken);
}
