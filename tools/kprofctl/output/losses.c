/* Sorts counts of lost records into their columns. */
#include "tools/kprofctl/output/losses.h"

#include "proto/model/stats.h"
#include "proto/util/array.h"

static const enum loss_column column_of_cause[] = {
	[KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL] = LOSS_BUFFER_FULL,
	[KPROF__LOSS_CAUSE__LOSS_CUPTI] = LOSS_CUPTI,
	[KPROF__LOSS_CAUSE__LOSS_LIMIT] = LOSS_LIMIT,
	[KPROF__LOSS_CAUSE__LOSS_INVALID] = LOSS_INVALID,
};

void losses_fill(const uint64_t *losses, size_t count, struct cell cells[LOSS_COLUMN_COUNT])
{
	for (size_t i = 0; i < LOSS_COLUMN_COUNT; i++)
		cells[i] = cell_number(0);
	for (size_t cause = 0; cause < count; cause++) {
		if (cause < ARRAY_LENGTH(column_of_cause))
			cells[column_of_cause[cause]].number = losses[cause];
		if (cause != KPROF__LOSS_CAUSE__LOSS_INVALID)
			cells[LOSS_DROPPED].number =
				stats_sum(cells[LOSS_DROPPED].number, losses[cause]);
	}
}
