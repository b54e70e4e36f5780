/*
 * Counts lost records by cause and by the minute of their start, until the sender thread takes
 * them. It takes no lock and no memory, so any thread may count, even in a signal handler.
 */
#pragma once

#include <stdatomic.h>

#include "client-lib/sender/loss_ledger.h"
#include "proto/model/records.h"

#define LOSS_COUNTER_MINUTES 16

/* A zeroed struct is an empty counter. */
struct loss_counter {
	struct cause_counter {
		/* Each holds a minute in its high bits, and that minute's count in the others. */
		atomic_uint_fast64_t minutes[LOSS_COUNTER_MINUTES];
		/*
		 * These hold the count and the times of the losses that fit none of those minutes.
		 */
		atomic_uint_fast64_t other_count;
		/* This one is inverted, so that zero means none and both only grow. */
		atomic_uint_fast64_t other_first_inverted;
		atomic_uint_fast64_t other_last_ns;
	} causes[LOSS_CAUSE_COUNT];
};

typedef void loss_taker(void *context, struct lost_records lost);

/* Counts the lost records. Their times must not be after LIMIT_TIME_NS. */
void loss_counter_add(struct loss_counter *counter, struct lost_records lost);
/* Hands all that has been counted to `take`. Only one thread may do so at a time. */
void loss_counter_take(struct loss_counter *counter, loss_taker *take, void *context);
bool loss_counter_is_empty(const struct loss_counter *counter);
