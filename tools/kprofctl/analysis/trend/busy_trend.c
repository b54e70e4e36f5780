/* Merges the rows of GPUs that share an interval, and gives each interval its losses. */
#include "tools/kprofctl/analysis/trend/busy_trend.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/model/stats.h"
#include "proto/util/clock.h"

/* An hour whose minutes are gone has no start of its own. */
static uint64_t start_of(const Kprof__Busy *busy)
{
	return busy->has_interval_start_ns ? busy->interval_start_ns
					   : busy->from_ns - busy->from_ns % HOUR_NS;
}

static int compare_intervals(const void *left, const void *right)
{
	const Kprof__Busy *a = *(const Kprof__Busy *const *)left;
	const Kprof__Busy *b = *(const Kprof__Busy *const *)right;
	if (start_of(a) != start_of(b))
		return start_of(a) < start_of(b) ? -1 : 1;
	return a->has_interval_start_ns - b->has_interval_start_ns;
}

void trend_point_add(struct trend_point *point, const Kprof__Busy *busy)
{
	Kprof__Busy *sum = &point->sum;
	point->wall_ns += busy->to_ns - busy->from_ns;
	if (point->gpus++ == 0) {
		*sum = *busy;
		return;
	}
	sum->from_ns = MIN(sum->from_ns, busy->from_ns);
	sum->to_ns = MAX(sum->to_ns, busy->to_ns);
	sum->busy_ns += busy->busy_ns;
	sum->compute_ns += busy->compute_ns;
	sum->communication_ns += busy->communication_ns;
	sum->exposed_communication_ns += busy->exposed_communication_ns;
	sum->copy_ns += busy->copy_ns;
}

static void count_losses(struct trend_point *point, uint64_t interval_ns,
			 const Kprof__LossSeries *series)
{
	uint64_t from_ns = start_of(&point->sum);
	uint64_t to_ns = from_ns + (point->sum.has_interval_start_ns ? interval_ns : HOUR_NS);
	uint64_t losses[LOSS_CAUSE_COUNT] = {0};
	for (size_t i = 0; i < series->n_intervals && series->intervals[i]->from_ns < to_ns; i++) {
		const Kprof__IntervalLosses *interval = series->intervals[i];
		for (size_t cause = 0;
		     interval->to_ns > from_ns && cause < MIN(interval->n_losses, LOSS_CAUSE_COUNT);
		     cause++)
			losses[cause] = stats_sum(losses[cause], interval->losses[cause]);
	}
	losses_fill(losses, LOSS_CAUSE_COUNT, point->losses);
}

ptrdiff_t busy_trend_make(struct busy_times *times, uint64_t interval_ns,
			  struct trend_point **points)
{
	*points = calloc(times->count + 1, sizeof(**points));
	if (!*points)
		return -ENOMEM;
	if (times->count)
		qsort(times->items, times->count, sizeof(Kprof__Busy *), compare_intervals);
	ptrdiff_t count = 0;
	for (size_t i = 0; i < times->count; i++) {
		count += i == 0 || compare_intervals(&times->items[i - 1], &times->items[i]) != 0;
		trend_point_add(&(*points)[count - 1], times->items[i]);
	}
	const Kprof__LossSeries *series = times->answer.coverage->loss_series;
	for (ptrdiff_t i = 0; series && i < count; i++)
		count_losses(&(*points)[i], interval_ns, series);
	return count;
}
