/* Records to and from the packed columns of a batch. */
#pragma once

#include "proto/model/records.h"
#include "proto/util/buffer.h"

/* The memory behind a batch's columns. All zeros is a new one; it can be used again and again. */
struct packed_columns {
	Kprof__Column columns[COLUMN_COUNT + LIMIT_BATCH_METRICS];
	Kprof__Column *column_list[COLUMN_COUNT];
	Kprof__MetricColumn metrics[LIMIT_BATCH_METRICS];
	Kprof__MetricColumn *metric_list[LIMIT_BATCH_METRICS];
	struct buffer data;
};

/* Sets the batch's count, columns and metrics, which then borrow from `packed` and `records`. */
int packing_pack(const struct records *records, struct packed_columns *packed, Kprof__Batch *batch);
void packing_release(struct packed_columns *packed);

/*
 * Checks the layout of the columns, not their values. The caller releases *records, also after a
 * failure. -EBADMSG: malformed. -E2BIG: over a limit.
 */
int packing_unpack(const Kprof__Batch *batch, struct records *records);
