/* A pattern is the kernels of one typical step, and a rule that says where such steps begin. */
#pragma once

#include "daemon/steps/main_stream.h"

/* A step with more distinct kernels is found only by marks. */
#define PATTERN_MAX_NAMES 4096

struct pattern_name {
	uint64_t hash;
	uint32_t calls;
	uint32_t traits;
};

/*
 * A step begins `offset` kernels before each call of the boundary kernel that comes at least
 * `spacing` kernels after its previous call.
 */
struct cut_rule {
	uint64_t boundary;
	size_t spacing;
	size_t offset;
};

/* It owns nothing. With no kernels, it stands for no pattern. */
struct pattern {
	struct cut_rule rule;
	size_t kernels;
	/* These are the traits of its kernels, and of the copies that ran meanwhile. */
	unsigned traits;
	/* The names are sorted by their hashes. */
	size_t name_count;
	struct pattern_name names[PATTERN_MAX_NAMES];
};

/* Copies only the names that are in use, which are mostly few. */
void pattern_copy(struct pattern *to, const struct pattern *from);
/* Returns how often a step calls the kernel with this hash. */
uint32_t pattern_calls(const struct pattern *pattern, uint64_t hash);
/*
 * Returns whether `outer` is several passes of `inner` and then an optimizer, as with gradient
 * accumulation.
 */
bool pattern_accumulates(const struct pattern *outer, const struct pattern *inner);
/* Returns whether `pattern` is only a part of `whole`, as an evaluation pass is of training. */
bool pattern_is_part_of(const struct pattern *pattern, const struct pattern *whole);

/* It compares runs of a stream's kernels with one pattern. It borrows both. */
struct comparer {
	const struct main_stream *stream;
	const struct pattern *pattern;
	/* Each has an entry for each name of the timeline. `used` is zero between calls. */
	uint32_t *wanted;
	uint32_t *used;
	/* This is the run that was last compared with the pattern. Its count is 0 if none was. */
	const uint32_t *last_names;
	size_t last_count;
	bool last_matched;
};

/* Returns 0 or -ENOMEM. The caller releases *comparer, also after a failure. */
int comparer_init(struct comparer *comparer, const struct main_stream *stream);
void comparer_release(struct comparer *comparer);
void comparer_set(struct comparer *comparer, const struct pattern *pattern);
/*
 * Sets the pattern's kernels, traits and names to those of a piece, and has the comparer use it.
 * Returns false if the piece has too many names.
 */
bool comparer_learn(struct comparer *comparer, const struct piece *piece, struct pattern *pattern);
/* Returns whether the kernels from `from` up to `to` have nine tenths of the pattern's names. */
bool comparer_has_most_names(struct comparer *comparer, size_t from, size_t to);
/* Returns whether the kernels from `from` up to `to` and the pattern's have a Jaccard index of at
 * least 0.9, and both or neither have an optimizer. */
bool comparer_matches(struct comparer *comparer, size_t from, size_t to);

/* Returns whether two counts are within a tenth of each other. */
static inline bool counts_agree(size_t a, size_t b)
{
	return a * 9 <= b * 10 && b * 9 <= a * 10;
}
