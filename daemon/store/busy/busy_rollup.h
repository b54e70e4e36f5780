/* A busy rollup: the busy time of one track in one minute or hour. */
#pragma once

#include "daemon/store/busy/busy.h"
#include "proto/util/buffer.h"

/* No source has this id. */
#define BUSY_SOURCE_UNKNOWN 0

/*
 * An overlap is the part of a track's time in which another track of the same GPU was busy too, and
 * had been folded first. No instant is in two overlaps. The tracks of the same user are taken
 * first, so their overlaps do not depend on what other users ran.
 */
struct busy_overlap {
	/* With BUSY_SOURCE_UNKNOWN, the times may be too low. */
	int64_t source;
	bool other_user;
	uint64_t ns[BUSY_MEASURE_COUNT];
};

/* A GPU's busy time is that of its tracks, less their overlaps. */
struct busy_rollup {
	/* It reaches from the first busy instant to the last. */
	struct window extent;
	uint64_t ns[BUSY_MEASURE_COUNT];
	/* Records came when earlier ones of their time were unreadable, so it may be too high. */
	bool may_overcount;
	size_t overlap_count;
	struct busy_overlap *overlaps;
};

#define BUSY_ROLLUP_EMPTY ((struct busy_rollup){.extent = WINDOW_NONE})

/* Adds the times to the rollup's overlap with that source. Returns 0 or -ENOMEM. */
int busy_rollup_add_overlap(struct busy_rollup *rollup, const struct busy_overlap *overlap);
/* Adds busy time of the same track that `into` does not have yet. Returns 0 or -ENOMEM. */
int busy_rollup_merge(struct busy_rollup *into, const struct busy_rollup *from);
/* Returns its time less its overlaps, which is what it adds to the busy time of its GPU. */
uint64_t busy_rollup_exclusive_ns(const struct busy_rollup *rollup, enum busy_measure measure);
void busy_rollup_release(struct busy_rollup *rollup);
/*
 * Replaces the content of `out` with the rollup, whose times are stored relative to period_ns.
 * Returns 0 or -ENOMEM.
 */
int busy_rollup_encode(const struct busy_rollup *rollup, uint64_t period_ns, struct buffer *out);
/*
 * Returns 0, -ENOMEM, or -EBADMSG if the bytes are damaged. The caller releases *rollup, also after
 * a failure.
 */
int busy_rollup_decode(struct cursor in, uint64_t period_ns, struct busy_rollup *rollup);
