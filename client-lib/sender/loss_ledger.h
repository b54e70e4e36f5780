/*
 * The lost records that no batch has told of yet, counted by cause and by the minute of their own
 * start, as the store counts them. Its memory is bounded: once it is full it counts by the hour,
 * and then by ever longer periods. The totals stay exact.
 */
#pragma once

#include <stdbool.h>

#include "proto/common.pb-c.h"
#include "proto/util/clock.h"

/* The ledger has this many entries. With one cause of loss every minute, they last 68 hours. */
#define LOSS_LEDGER_MAX 4096
#define LOSS_LEDGER_INLINE 8

/* The records began from first_ns to last_ns, both included. */
struct lost_records {
	Kprof__LossCause cause;
	uint64_t count;
	uint64_t first_ns;
	uint64_t last_ns;
};

/* A zeroed struct is an empty ledger. */
struct loss_ledger {
	size_t count;
	/* This is the length of the periods, or 0 while they are minutes. */
	uint64_t period_ns;
	/* It is NULL until `first_entries` is full, so a loss can be counted with no memory. */
	struct lost_records *grown;
	size_t grown_capacity;
	struct lost_records first_entries[LOSS_LEDGER_INLINE];
};

/* Returns whether the count belongs to one minute, so that the store can hold it as it is. */
static inline bool lost_records_fit_a_minute(const struct lost_records *lost)
{
	return lost->first_ns / MINUTE_NS == lost->last_ns / MINUTE_NS;
}

/* Counts the lost records, and never fails. Their times must not be after LIMIT_TIME_NS. */
void loss_ledger_add(struct loss_ledger *ledger, struct lost_records lost);
/* Returns the ledger's `count` entries, sorted by their periods. */
const struct lost_records *loss_ledger_entries(const struct loss_ledger *ledger);
/* Removes that many entries from the front. An empty ledger holds no memory. */
void loss_ledger_remove(struct loss_ledger *ledger, size_t count);
