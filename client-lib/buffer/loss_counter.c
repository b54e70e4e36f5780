/* Counts losses in atomic words, one for each of the minutes that are under way. */
#include "client-lib/buffer/loss_counter.h"

#define COUNT_BITS 36
#define MAX_COUNT ((UINT64_C(1) << COUNT_BITS) - 1)

_Static_assert(LIMIT_TIME_NS / MINUTE_NS >> (64 - COUNT_BITS) == 0, "every minute fits");

static bool add_to_minute(struct cause_counter *counter, uint64_t minute, uint64_t count)
{
	atomic_uint_fast64_t *word = &counter->minutes[minute % LOSS_COUNTER_MINUTES];
	uint_fast64_t seen = *word;
	do {
		if ((seen && seen >> COUNT_BITS != minute) ||
		    count > MAX_COUNT - (seen & MAX_COUNT))
			return false;
	} while (!atomic_compare_exchange_weak(word, &seen, (seen | minute << COUNT_BITS) + count));
	return true;
}

static void raise_to(atomic_uint_fast64_t *word, uint64_t value)
{
	uint_fast64_t seen = *word;
	while (seen < value && !atomic_compare_exchange_weak(word, &seen, value))
		continue;
}

void loss_counter_add(struct loss_counter *counter, struct lost_records lost)
{
	struct cause_counter *of_cause = &counter->causes[lost.cause];
	if (lost.count == 0 || (lost_records_fit_a_minute(&lost) &&
				add_to_minute(of_cause, lost.first_ns / MINUTE_NS, lost.count)))
		return;
	/* The times go first, so that they are never taken later than their count. */
	raise_to(&of_cause->other_first_inverted, ~lost.first_ns);
	raise_to(&of_cause->other_last_ns, lost.last_ns);
	of_cause->other_count += lost.count;
}

static void take_others(struct cause_counter *counter, Kprof__LossCause cause, loss_taker *take,
			void *context)
{
	struct lost_records lost = {cause, .count = atomic_exchange(&counter->other_count, 0)};
	if (lost.count == 0)
		return;
	lost.last_ns = atomic_exchange(&counter->other_last_ns, 0);
	lost.first_ns = ~atomic_exchange(&counter->other_first_inverted, 0);
	/* A thread that was counting during the last take may have had its times taken then. */
	if (lost.last_ns == 0)
		lost.last_ns = clock_wall_ns();
	if (lost.first_ns > lost.last_ns)
		lost.first_ns = lost.last_ns;
	take(context, lost);
}

void loss_counter_take(struct loss_counter *counter, loss_taker *take, void *context)
{
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		struct cause_counter *of_cause = &counter->causes[cause];
		for (size_t i = 0; i < LOSS_COUNTER_MINUTES; i++) {
			if (!of_cause->minutes[i])
				continue;
			uint64_t word = atomic_exchange(&of_cause->minutes[i], 0);
			uint64_t time_ns = (word >> COUNT_BITS) * MINUTE_NS;
			take(context,
			     (struct lost_records){cause, word & MAX_COUNT, time_ns, time_ns});
		}
		take_others(of_cause, cause, take, context);
	}
}

bool loss_counter_is_empty(const struct loss_counter *counter)
{
	uint64_t any = 0;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		any |= counter->causes[cause].other_count;
		for (size_t i = 0; i < LOSS_COUNTER_MINUTES; i++)
			any |= counter->causes[cause].minutes[i];
	}
	return any == 0;
}
