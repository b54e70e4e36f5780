/*
 * Merges, encodes and decodes busy rollups. All numbers are varints:
 *
 *     first busy instant, length of the extent, flags, a time for each measure
 *     the count of overlaps, and for each: source << 1 | other_user, a time for each measure
 *     the tail and the checksum, as in any rollup
 */
#include "daemon/store/busy/busy_rollup.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/store/format/rollup.h"

/*
 * A rollup names this many sources of its own user, and as many of other users. Further ones are
 * merged under BUSY_SOURCE_UNKNOWN.
 */
#define MAX_OVERLAPS 64

/* These are the flags of a stored busy rollup. */
#define STORED_MAY_OVERCOUNT 1U
/* The list has a count, and a tail follows it. In version 1 the list runs to the checksum. */
#define STORED_HAS_TAIL 2U

static struct busy_overlap *find_overlap(const struct busy_rollup *rollup, int64_t source,
					 bool other_user, size_t *alike)
{
	*alike = 0;
	for (size_t i = 0; i < rollup->overlap_count; i++) {
		struct busy_overlap *overlap = &rollup->overlaps[i];
		if (overlap->other_user == other_user && overlap->source == source)
			return overlap;
		*alike += overlap->other_user == other_user;
	}
	return NULL;
}

int busy_rollup_add_overlap(struct busy_rollup *rollup, const struct busy_overlap *overlap)
{
	size_t alike;
	int64_t source = overlap->source;
	struct busy_overlap *kept = find_overlap(rollup, source, overlap->other_user, &alike);
	if (!kept && alike >= MAX_OVERLAPS) {
		source = BUSY_SOURCE_UNKNOWN;
		kept = find_overlap(rollup, source, overlap->other_user, &alike);
	}
	if (!kept) {
		kept = reallocarray(rollup->overlaps, rollup->overlap_count + 1, sizeof(*kept));
		if (!kept)
			return -ENOMEM;
		rollup->overlaps = kept;
		kept += rollup->overlap_count++;
		*kept = (struct busy_overlap){.source = source, .other_user = overlap->other_user};
	}
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		kept->ns[measure] += overlap->ns[measure];
	return 0;
}

int busy_rollup_merge(struct busy_rollup *into, const struct busy_rollup *from)
{
	into->extent = window_hull(into->extent, from->extent);
	into->may_overcount |= from->may_overcount;
	/* Only a rollup that overcounts can reach this bound. */
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		into->ns[measure] =
			MIN(into->ns[measure] + from->ns[measure], window_length_ns(into->extent));
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < from->overlap_count; i++)
		rc = busy_rollup_add_overlap(into, &from->overlaps[i]);
	return rc;
}

uint64_t busy_rollup_exclusive_ns(const struct busy_rollup *rollup, enum busy_measure measure)
{
	uint64_t rest_ns = rollup->ns[measure];
	for (size_t i = 0; i < rollup->overlap_count; i++)
		rest_ns -= MIN(rest_ns, rollup->overlaps[i].ns[measure]);
	return rest_ns;
}

void busy_rollup_release(struct busy_rollup *rollup)
{
	free(rollup->overlaps);
	*rollup = BUSY_ROLLUP_EMPTY;
}

static void encode_times(const uint64_t *ns, struct buffer *out)
{
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		buffer_append_varint(out, ns[measure]);
}

int busy_rollup_encode(const struct busy_rollup *rollup, uint64_t period_ns, struct buffer *out)
{
	buffer_clear(out);
	buffer_append_varint(out, rollup->extent.from_ns - period_ns);
	buffer_append_varint(out, window_length_ns(rollup->extent));
	buffer_append_varint(out,
			     STORED_HAS_TAIL | (rollup->may_overcount ? STORED_MAY_OVERCOUNT : 0));
	encode_times(rollup->ns, out);
	buffer_append_varint(out, rollup->overlap_count);
	for (size_t i = 0; i < rollup->overlap_count; i++) {
		const struct busy_overlap *overlap = &rollup->overlaps[i];
		buffer_append_varint(out, (uint64_t)overlap->source << 1 | overlap->other_user);
		encode_times(overlap->ns, out);
	}
	return rollup_seal(out);
}

static void decode_times(struct cursor *in, uint64_t *ns)
{
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		ns[measure] = cursor_varint(in);
}

int busy_rollup_decode(struct cursor in, uint64_t period_ns, struct busy_rollup *rollup)
{
	*rollup = BUSY_ROLLUP_EMPTY;
	int rc = rollup_unseal(&in);
	if (rc < 0)
		return rc;
	rollup->extent.from_ns = period_ns + cursor_varint(&in);
	rollup->extent.until_ns = rollup->extent.from_ns + cursor_varint(&in);
	uint64_t flags = cursor_varint(&in);
	rollup->may_overcount = flags & STORED_MAY_OVERCOUNT;
	decode_times(&in, rollup->ns);
	bool has_tail = flags & STORED_HAS_TAIL;
	uint64_t count = has_tail ? cursor_varint(&in) : 0;
	for (uint64_t i = 0; rc == 0 && !in.failed && (has_tail ? i < count : in.remaining > 0);
	     i++) {
		uint64_t who = cursor_varint(&in);
		struct busy_overlap overlap = {.source = (int64_t)(who >> 1),
					       .other_user = who & 1};
		decode_times(&in, overlap.ns);
		rc = busy_rollup_add_overlap(rollup, &overlap);
	}
	return rc < 0 ? rc : rollup_read_tail(&in);
}
