/* Converts records to and from the packed columns of a batch. */
#pragma once

#include "proto/model/records.h"
#include "proto/util/buffer.h"

/*
 * This is the memory behind a batch's columns. A struct of all zeros is a new one, and it can be
 * reused.
 */
struct packed_columns {
	Kprof__Column columns[COLUMN_COUNT + LIMIT_BATCH_METRICS];
	Kprof__Column *column_list[COLUMN_COUNT];
	Kprof__MetricColumn metrics[LIMIT_BATCH_METRICS];
	Kprof__MetricColumn *metric_list[LIMIT_BATCH_METRICS];
	struct buffer data;
};

/*
 * Sets the batch's count, columns and metrics, which then borrow from `packed` and `records`.
 * Returns 0 or -ENOMEM.
 */
int packing_pack(const struct records *records, struct packed_columns *packed, Kprof__Batch *batch);
void packing_release(struct packed_columns *packed);

/*
 * Unpacks a batch's columns, and skips those with unknown tags. It checks their layout but not
 * their values. The caller releases *records, even after a failure. Returns 0, -ENOMEM, -EBADMSG
 * for a malformed batch, or -E2BIG for one over a limit.
 */
int packing_unpack(const Kprof__Batch *batch, struct records *records);
/*
 * Checks a whole batch as packing_unpack does, but unpacks only the metrics and the columns that
 * have a bit in `wanted`.
 */
int packing_unpack_some(const Kprof__Batch *batch, unsigned wanted, struct records *records);

/* Returns a column of a batch that was unpacked with no error, or NULL if it has none. */
const Kprof__Column *packing_find(const Kprof__Batch *batch, enum column column);
/* Unpacks `count` values of a column that packing_find gave, from row `first` on. */
void packing_read(const Kprof__Column *column, size_t first, size_t count, uint64_t *out);
