/* The summaries of one span while they are being made, which may take several transactions. */
#pragma once

#include "daemon/store/read/read_summaries.h"
#include "proto/util/hash.h"

struct draft_entry {
	int64_t name;
	Kprof__Kind kind;
	struct rollup rollup;
	UT_hash_handle hh;
};

struct draft_user {
	struct summary_head head;
	struct draft_entry *entries;
	UT_hash_handle hh;
};

struct draft {
	struct window span;
	/* This is stale_spans.seen_ns. While that stays the same, so does the span's data. */
	int64_t seen_ns;
	/* These are the shorter summaries and the hours. Those before `next` have been added. */
	struct draft_input *inputs;
	size_t input_count;
	size_t input_capacity;
	size_t next;
	struct draft_user *users;
	/* This is roughly the memory that it takes. */
	size_t bytes;
	/* A query pays this much to read what has been added, counted in rollups. */
	uint64_t input_cost;
};

/*
 * The functions below return -ENODATA if the span is to have no summaries: some of its data is
 * damaged or partly deleted, they would be too large, or they would save little.
 */

/* Lists the inputs of a draft in which only the span and seen_ns are set. */
int draft_begin(struct draft *draft, struct snapshot *snapshot);
/* Adds the next input, of which there must be one. */
int draft_add_next(struct draft *draft, struct snapshot *snapshot);
/* Judges a draft to which all inputs have been added. */
int draft_finish(const struct draft *draft);
/* Replaces the content of `out` with a user's entries. Returns 0 or -ENOMEM. */
int draft_encode_entries(const struct draft_user *user, struct buffer *out);
/* Frees the draft's content, and leaves all zeros. */
void draft_release(struct draft *draft);
