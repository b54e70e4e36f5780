/*
 * Splits the time in NCCL's collectives into transfer and waiting, and finds the ranks that came
 * last. match.c explains how. Without single records, as in the fleet, it estimates that from sums.
 */
#pragma once

#include "proto/model/collectives.h"
#include "proto/util/hash.h"
#include "proto/wire/caveat_list.h"
#include "proto/wire/job.h"
#include "tools/kprofctl/views/groups.h"

/* Returns whether it is only a guess that the kernels of one stream are one communicator's. */
static inline bool communicator_is_stream(const char *name)
{
	return strncmp(name, COMMUNICATOR_OF_STREAM, strlen(COMMUNICATOR_OF_STREAM)) == 0;
}

/* Whose a rank or a communicator is. Equal texts have equal addresses. */
struct collective_owner {
	const char *job;
	const char *namespace;
	/* These are set only for a job that is one task of an array. */
	const char *array_job;
	const char *array_task;
	uint64_t uid;
};

/* A number that is not known is VALUE_UNKNOWN. */
struct collective_rank {
	/* The files of one imported rank count as one, so only its owner and its number are set
	 * here. */
	struct collective_rank_key {
		struct collective_owner owner;
		uint64_t rank;
		const char *host;
		uint64_t pid;
		const char *program;
	} key;
	uint64_t rank;
	const char *host;
	uint64_t pid;
	/* It took part in `count` collectives that were matched, and came last to `last_count`. */
	uint64_t count;
	uint64_t last_count;
	/* The others waited this long, together, in those to which it came last. */
	uint64_t caused_wait_ns;
	uint64_t wait_ns;
	UT_hash_handle hh;
};

/* The collectives of one communicator, operation and size. */
struct collective_row {
	struct collective_owner owner;
	const char *communicator;
	enum collective_operation operation;
	/* The communicator has `ranks`, which is 0 if that is not known. */
	uint32_t ranks;
	uint32_t seen_ranks;
	/* This is the size of one, or their mean size, or VALUE_UNKNOWN. */
	uint64_t bytes;
	/* A collective counts once, however many ranks it has. */
	uint64_t count;
	/* These are over all ranks' kernels. The shortest is VALUE_UNKNOWN if none is known. */
	uint64_t total_ns;
	uint64_t min_ns;
	/* The two times are totals over those that were matched. Waiting is summed over the ranks.
	 */
	uint64_t matched;
	uint64_t transfer_ns;
	uint64_t wait_ns;
	/* This static text says why some or all were not matched, or is NULL. */
	const char *reason;
	/* If transfers grew slower, they did so by this ratio, which cost all ranks that much. Else
	 * 0. */
	double ratio;
	uint64_t slower_since_ns;
	uint64_t extra_gpu_ns;
};

/* It owns all that it points to. A zeroed one is empty. */
struct collectives {
	/* They are sorted by their total time, the largest first. */
	struct collective_row *rows;
	size_t row_count;
	size_t row_capacity;
	/* This hash table is sorted by the waiting that each caused, the most first. */
	struct collective_rank *ranks;
	/* There were no single records, so transfer is at most, and waiting at least, what is
	 * given. */
	bool is_estimated;
	bool has_several_jobs;

	/* These are sums over the rows. The last two are GPU time, summed over the ranks. */
	uint64_t count;
	uint64_t matched;
	uint64_t transfer_ns;
	uint64_t transfer_gpu_ns;
	uint64_t wait_ns;
	/* Each of these is NULL unless the data is of one job, and enough to say so. */
	const struct collective_rank *late_rank;
	const struct collective_row *slow_link;
	const char *verdict;

	/* The caveats are attached to the coverage. */
	Kprof__Coverage coverage;
	struct caveat_list caveats;

	/* The rest is private. */
	uint64_t max_records;
	struct interned_text *texts;
	struct communicator *communicators;
	struct groups statistics;
	struct groups kernels;
	struct buffer verdict_text;
};

/*
 * Filters that select only some kernels are ignored. With over `max_records` it estimates from
 * statistics. The caller releases *found, also after a failure. Returns an exit status, and prints
 * any error.
 */
int collectives_fetch(const struct session *session, const struct filter_list *filters,
		      uint64_t max_records, struct collectives *found);
/* Has the fleet begin on what collectives_fetch will need, if the session takes early requests. */
void collectives_ask_ahead(const struct session *session, const struct filter_list *filters);
void collectives_release(struct collectives *found);

/* Returns a row's bus bandwidth as NCCL's tests define it, or VALUE_UNKNOWN. */
uint64_t collective_row_bus_bytes_per_second(const struct collective_row *row);
