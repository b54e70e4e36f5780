/* A rollup: the statistics of some records, and when they ran. */
#pragma once

#include "daemon/store/format/block.h"
#include "proto/model/stats.h"
#include "proto/util/buffer.h"

/* A source's ranges roll up under this name once it has too many names. */
#define ROLLUP_OTHER_RANGES "(other)"

struct rollup {
	struct stats stats;
	struct extent extent;
};

#define ROLLUP_EMPTY ((struct rollup){.extent = EXTENT_EMPTY})

/* Adds one record's self time, bytes and metrics, which most records lack. */
int rollup_add_extras(struct rollup *rollup, const struct records *records, size_t row);

static inline bool rollup_may_have_extras(const struct records *records)
{
	return records->columns[COLUMN_SELF] || records->metric_count ||
	       records->columns[COLUMN_BYTES];
}

static inline bool rollup_has_extras(const struct records *records, size_t row)
{
	return records->columns[COLUMN_SELF] || records->metric_count ||
	       records_value(records, COLUMN_BYTES, row) != VALUE_UNKNOWN;
}

static inline int rollup_add_times(struct rollup *rollup, uint64_t start_ns, uint64_t duration_ns)
{
	extent_merge(&rollup->extent, (struct extent){start_ns, start_ns, start_ns + duration_ns});
	return stats_add(&rollup->stats, duration_ns);
}

static inline int rollup_add_row(struct rollup *rollup, const struct records *records, size_t row)
{
	int rc = rollup_add_times(rollup, records->columns[COLUMN_START][row],
				  records->columns[COLUMN_DURATION][row]);
	return rc == 0 && rollup_has_extras(records, row) ? rollup_add_extras(rollup, records, row)
							  : rc;
}

int rollup_merge(struct rollup *into, const struct rollup *from);
void rollup_release(struct rollup *rollup);

/*
 * Replaces the content of `out` with the rollup, whose times are stored relative to period_ns.
 * Returns 0 or -ENOMEM.
 */
int rollup_encode(const struct rollup *rollup, uint64_t period_ns, struct buffer *out);
/*
 * Returns 0, -ENOMEM, or -EBADMSG if the bytes are damaged. The caller releases *rollup, also after
 * a failure.
 */
int rollup_decode(struct cursor in, uint64_t period_ns, struct rollup *rollup);

/*
 * Reads the tail of a rollup or a busy rollup: all that is left of `in`, as fields that each have a
 * tag, a length and that many bytes. No tag is defined yet, so every field is skipped. Returns
 * -EBADMSG if the cursor has failed or a field is cut short.
 *
 * A release that adds records to a rollup drops the fields that it does not know, since it cannot
 * update them. So a field must say how many records it covers, as self_count does for self_ns.
 */
int rollup_read_tail(struct cursor *in);

/* Appends the checksum to an encoded rollup or busy rollup. Returns 0 or -ENOMEM. */
int rollup_seal(struct buffer *out);
/* Verifies the checksum and takes it off the cursor's end. Returns 0 or -EBADMSG. */
int rollup_unseal(struct cursor *in);
