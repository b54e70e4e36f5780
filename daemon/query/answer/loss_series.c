/* Adds up lost records by their interval, and lists the intervals in a message. */
#include "daemon/query/answer/loss_series.h"

#include <errno.h>

#include "proto/util/hash.h"

/* This is more minutes than are kept by default, and takes under half of a frame. */
#define MAX_INTERVALS 50000

struct interval_losses {
	struct window window;
	uint64_t losses[LOSS_CAUSE_COUNT];
	Kprof__IntervalLosses message;
	UT_hash_handle hh;
};

int loss_series_add(struct loss_series *series, struct window period,
		    const uint64_t losses[LOSS_CAUSE_COUNT])
{
	uint64_t any = 0;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		any |= losses[cause];
	if (!any || !series->interval_ns || HASH_COUNT(series->intervals) > MAX_INTERVALS)
		return 0;
	uint64_t from_ns = period.from_ns - period.from_ns % series->interval_ns;
	struct window window =
		window_hull(period, (struct window){from_ns, from_ns + series->interval_ns});
	struct interval_losses *interval;
	HASH_FIND(hh, series->intervals, &window, sizeof(window), interval);
	if (!interval) {
		interval = calloc(1, sizeof(*interval));
		if (!interval)
			return -ENOMEM;
		interval->window = window;
		HASH_ADD(hh, series->intervals, window, sizeof(window), interval);
		if (!HASH_ADDED(interval)) {
			free(interval);
			return -ENOMEM;
		}
	}
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		interval->losses[cause] = stats_sum(interval->losses[cause], losses[cause]);
	return 0;
}

static int by_time(const void *left, const void *right)
{
	const Kprof__IntervalLosses *a = *(Kprof__IntervalLosses *const *)left;
	const Kprof__IntervalLosses *b = *(Kprof__IntervalLosses *const *)right;
	if (a->from_ns != b->from_ns)
		return a->from_ns < b->from_ns ? -1 : 1;
	return (a->to_ns > b->to_ns) - (a->to_ns < b->to_ns);
}

int loss_series_message(struct loss_series *series, Kprof__LossSeries **message)
{
	size_t count = HASH_COUNT(series->intervals);
	*message = NULL;
	if (!series->interval_ns || count > MAX_INTERVALS)
		return 0;
	Kprof__LossSeries *list = &series->message;
	kprof__loss_series__init(list);
	list->intervals = calloc(count + 1, sizeof(Kprof__IntervalLosses *));
	if (!list->intervals)
		return -ENOMEM;
	for (struct interval_losses *each = series->intervals; each; each = each->hh.next) {
		kprof__interval_losses__init(&each->message);
		each->message.from_ns = each->window.from_ns;
		each->message.to_ns = each->window.until_ns;
		each->message.n_losses = LOSS_CAUSE_COUNT;
		each->message.losses = each->losses;
		list->intervals[list->n_intervals++] = &each->message;
	}
	qsort(list->intervals, count, sizeof(Kprof__IntervalLosses *), by_time);
	*message = list;
	return 0;
}

void loss_series_release(struct loss_series *series)
{
	free(series->message.intervals);
	HASH_RELEASE(series->intervals, free);
}
