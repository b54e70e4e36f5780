/* What the files of this folder share: each communicator's ranks, and what each of those did. */
#pragma once

#include "tools/kprofctl/analysis/collectives/collectives.h"

/* One rank's record of a collective. */
struct rank_call {
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t bytes;
	/* It is 0 if it is not known. */
	uint64_t sequence;
	/* Once it is matched, this is the least duration of any rank, and `bytes` their mean. */
	uint64_t transfer_ns;
	uint32_t member;
	uint8_t operation;
	/* Its kernel is known. */
	bool is_timed;
	bool is_matched;
};

/* One rank's statistics of one operation. Only timed records are in the last three. */
struct rank_sums {
	uint64_t count;
	uint64_t bytes_count;
	uint64_t bytes;
	uint64_t timed_count;
	uint64_t total_ns;
	uint64_t min_ns;
};

struct member {
	struct collective_rank *rank;
	uint32_t index;
	/* Its records stand for this many calls, whose numbers lie above the second and up to the
	 * third. */
	uint64_t numbered_calls;
	uint64_t before_sequence;
	uint64_t last_sequence;
	struct rank_sums sums[COLLECTIVE_OPERATION_COUNT];
	UT_hash_handle hh;
};

struct communicator {
	struct communicator_key {
		struct collective_owner owner;
		const char *name;
	} key;
	/* It is 0 if it is not known. */
	uint32_t size;
	/* This hash table is in the order of the members' indexes. */
	struct member *members;
	struct rank_call *calls;
	size_t call_count;
	size_t call_capacity;
	/* This static text says why nothing of it was matched, or is NULL. */
	const char *refusal;
	UT_hash_handle hh;
};

/* Returns whether no rank can finish the operation before all have begun it. */
static inline bool operation_waits_for_all(enum collective_operation operation)
{
	return operation == COLLECTIVE_ALL_REDUCE || operation == COLLECTIVE_ALL_GATHER ||
	       operation == COLLECTIVE_REDUCE_SCATTER || operation == COLLECTIVE_ALL_TO_ALL;
}

/* Each function that returns an int returns an exit status, and prints any error. */

/* Makes the communicators of found->statistics, with their sums. */
int reading_add_statistics(struct collectives *found);
/*
 * Adds the calls of the records that the filters select. Of kernels it takes those of NCCL's that
 * have no collective: those of graphs, and those of jobs that have none at all.
 */
int reading_add_records(const struct session *session, const struct filter_list *filters,
			struct collectives *found);
/* Returns whether any communicator is of that job. */
bool reading_has_job(const struct collectives *found, struct job job);
void reading_release(struct collectives *found);

/* Returns why a communicator's ranks cannot be compared at all, or NULL. The text is static. */
const char *match_check_members(const struct communicator *communicator);
/* Matches the calls, or sets the refusal, and adds to the figures of the members' ranks. */
int match_calls(struct communicator *communicator);

/* Adds the rows of a communicator whose calls have been through match_calls. */
int rows_add_of_calls(struct collectives *found, struct communicator *communicator);
/* Adds a row for each operation of a communicator, and adds to the figures of its ranks. */
int rows_add_of_sums(struct collectives *found, const struct communicator *communicator);

/* Returns the median, the lower one of an even count. It sorts the values, of which there are some.
 */
int64_t median_of(int64_t *values, size_t count);
