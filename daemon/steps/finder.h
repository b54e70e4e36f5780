/*
 * Finds the steps of one process on one GPU, in one timeline after the other. Where a timeline
 * begins and ends depends only on the records, so the steps do not depend on how those arrived.
 */
#pragma once

#include "daemon/steps/cutting.h"
#include "daemon/steps/step_parts.h"
#include "proto/util/buffer.h"

/* A timeline is cut short at this many records. A step is found if it has a third of them. */
#define FINDER_MAX_RECORDS (1U << 18)

/* What is kept from one timeline to the next. It owns nothing. All zeros is the start. */
struct finder {
	/* All steps before this time have been found. */
	uint64_t until_ns;
	/* The next timeline is this long, or has the least length if this is 0. */
	uint64_t length_ns;
	/* This is the usual length of the latest steps. */
	uint64_t step_ns;
	/* Its time is 0 unless a marked step ends at until_ns. */
	struct mark_position mark;
	struct known_pattern known;
	struct name_set called;
};

/* Returns the span of the next timeline, given the first start of a record from until_ns on. */
struct time_span finder_next_span(const struct finder *finder, uint64_t first_ns);
/* Returns the time from which the next timeline needs the host's marks and launch calls. */
uint64_t finder_host_from_ns(const struct finder *finder, struct time_span span);

/* Moves on past records that can no longer be read. */
void finder_skip_to(struct finder *finder, uint64_t time_ns);

struct found_steps {
	/* This is STEP_FOUND_BY_MARKS or STEP_FOUND_BY_KERNELS. */
	const char *found_by;
	/* The caller frees this array, also after a failure. */
	struct step *items;
	size_t count;
};

/*
 * Finds the steps of a sorted timeline. Unless that is the last one, it also raises until_ns or
 * length_ns, so repeated calls get through any records. Returns 0 or -ENOMEM.
 */
int finder_run(struct finder *finder, const struct timeline *timeline, struct found_steps *found);

/* Replaces the content of `out` with all of the finder but until_ns. Returns 0 or -ENOMEM. */
int finder_encode(const struct finder *finder, struct buffer *out);
/* Reads what finder_encode wrote. If the bytes are empty or damaged, the finder starts afresh. */
void finder_decode(struct cursor in, uint64_t until_ns, struct finder *finder);
