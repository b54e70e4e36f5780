/* Keeps losses in an array that is sorted by period and cause, with one entry for each pair. */
#include "client-lib/sender/loss_ledger.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/model/records.h"

/* With one period for all time, there is then always room. */
_Static_assert(LOSS_LEDGER_INLINE > LOSS_CAUSE_COUNT, "every cause has a place");

static struct lost_records *entries_of(struct loss_ledger *ledger)
{
	return ledger->grown ? ledger->grown : ledger->first_entries;
}

const struct lost_records *loss_ledger_entries(const struct loss_ledger *ledger)
{
	return ledger->grown ? ledger->grown : ledger->first_entries;
}

static uint64_t key_of(const struct loss_ledger *ledger, const struct lost_records *lost)
{
	uint64_t period =
		ledger->period_ns ? lost->first_ns / ledger->period_ns : lost->first_ns / MINUTE_NS;
	return period * LOSS_CAUSE_COUNT + lost->cause;
}

/* Returns the index of the first entry whose key is not below `key`. */
static size_t find_place(const struct loss_ledger *ledger, uint64_t key)
{
	const struct lost_records *entries = loss_ledger_entries(ledger);
	size_t low = 0;
	size_t high = ledger->count;
	/* Nearly every loss is of the latest period, and a full queue brings one for each record.
	 */
	if (high && key_of(ledger, &entries[high - 1]) == key)
		return high - 1;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (key_of(ledger, &entries[middle]) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns false if the loss needs an entry of its own and there is no room. */
static bool try_to_add(struct loss_ledger *ledger, struct lost_records lost)
{
	struct lost_records *entries = entries_of(ledger);
	uint64_t key = key_of(ledger, &lost);
	size_t place = find_place(ledger, key);
	struct lost_records *entry = &entries[place];
	if (place < ledger->count && key_of(ledger, entry) == key) {
		entry->count += lost.count;
		entry->first_ns = MIN(entry->first_ns, lost.first_ns);
		entry->last_ns = MAX(entry->last_ns, lost.last_ns);
		return true;
	}
	if (ledger->count == (ledger->grown ? ledger->grown_capacity : LOSS_LEDGER_INLINE))
		return false;
	memmove(entry + 1, entry, (ledger->count++ - place) * sizeof(*entry));
	*entry = lost;
	return true;
}

static bool grow(struct loss_ledger *ledger)
{
	size_t capacity = 2 * ledger->count;
	if (capacity > LOSS_LEDGER_MAX)
		return false;
	struct lost_records *grown = realloc(ledger->grown, capacity * sizeof(*grown));
	if (!grown)
		return false;
	if (!ledger->grown)
		memcpy(grown, ledger->first_entries, sizeof(ledger->first_entries));
	ledger->grown = grown;
	ledger->grown_capacity = capacity;
	return true;
}

/* The entries are added again in place: those that are done never reach past the next one. */
static void lengthen_periods(struct loss_ledger *ledger)
{
	ledger->period_ns = ledger->period_ns ? 2 * ledger->period_ns : HOUR_NS;
	size_t count = ledger->count;
	ledger->count = 0;
	for (size_t i = 0; i < count; i++)
		try_to_add(ledger, entries_of(ledger)[i]);
}

void loss_ledger_add(struct loss_ledger *ledger, struct lost_records lost)
{
	while (!try_to_add(ledger, lost))
		if (!grow(ledger))
			lengthen_periods(ledger);
}

void loss_ledger_remove(struct loss_ledger *ledger, size_t count)
{
	struct lost_records *entries = entries_of(ledger);
	ledger->count -= count;
	memmove(entries, entries + count, ledger->count * sizeof(*entries));
	if (ledger->count == 0) {
		free(ledger->grown);
		*ledger = (struct loss_ledger){0};
	}
}
