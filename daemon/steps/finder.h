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
	/* It is cut short at this many records, or at the least number if this is 0. */
	size_t max_records;
	/* This is the usual length of the latest steps. */
	uint64_t step_ns;
	/* Its time is 0 unless a marked step ends at until_ns. */
	struct mark_position mark;
	struct known_pattern known;
	struct name_set called;
};

/* Returns the span of the next timeline, given the first start of a record from until_ns on. */
struct time_span finder_next_span(const struct finder *finder, uint64_t first_ns);
/* Returns the number of records at which that timeline is cut short. */
size_t finder_max_records(const struct finder *finder);
/* Returns the time from which it needs the host's marks and launch calls, if it begins so. */
uint64_t finder_host_from_ns(const struct finder *finder, uint64_t from_ns);

/* Returns whether the next timeline is to have only a few steps, since they are steady. */
static inline bool finder_is_brief(const struct finder *finder)
{
	return finder_max_records(finder) < FINDER_MAX_RECORDS;
}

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
 * Finds the steps of a sorted timeline. Unless that is the last one, it also raises until_ns,
 * length_ns or max_records, so repeated calls get through any records. Returns 0 or -ENOMEM.
 */
int finder_run(struct finder *finder, const struct timeline *timeline, struct found_steps *found);

/* Replaces the content of `out` with all of the finder but until_ns. Returns 0 or -ENOMEM. */
int finder_encode(const struct finder *finder, struct buffer *out);
/* Reads what finder_encode wrote. If the bytes are empty or damaged, the finder starts afresh. */
void finder_decode(struct cursor in, uint64_t until_ns, struct finder *finder);
