/* Compares patterns with each other, and with runs of kernels. */
#include "daemon/steps/pattern.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* An optimizer that its names do not give away runs a kernel for each tensor, so at least this. */
#define MIN_UNNAMED_OPTIMIZER_CALLS 16

static int compare_names(const void *left, const void *right)
{
	uint64_t a = ((const struct pattern_name *)left)->hash;
	uint64_t b = ((const struct pattern_name *)right)->hash;
	return (a > b) - (a < b);
}

void pattern_copy(struct pattern *to, const struct pattern *from)
{
	memcpy(to, from, offsetof(struct pattern, names) + from->name_count * sizeof(*from->names));
}

/* Each timeline looks up all of its names, and their hashes defeat a search that branches. */
uint32_t pattern_calls(const struct pattern *pattern, uint64_t hash)
{
	if (pattern->name_count == 0)
		return 0;
	const struct pattern_name *name = pattern->names;
	for (size_t count = pattern->name_count; count > 1; count -= count / 2)
		name += count / 2 & -(size_t)(name[count / 2].hash <= hash);
	return name->hash == hash ? name->calls : 0;
}

/* An evaluation phase within `outer` would repeat the forward pass more often than the rest. */
static bool repeats_evenly(const struct pattern *outer, const struct pattern *inner)
{
	uint64_t boundary = inner->rule.boundary;
	uint32_t own_calls = pattern_calls(inner, boundary);
	size_t passes = own_calls ? pattern_calls(outer, boundary) / own_calls : 0;
	size_t even = 0;
	for (size_t i = 0; i < inner->name_count; i++) {
		const struct pattern_name *name = &inner->names[i];
		if (pattern_calls(outer, name->hash) == passes * name->calls)
			even++;
		else if (name->traits & TRAIT_MODEL && !(outer->traits & TRAIT_OPTIMIZER))
			return false;
	}
	return passes >= 2 && even * 10 >= inner->name_count * 7;
}

bool pattern_accumulates(const struct pattern *outer, const struct pattern *inner)
{
	if (inner->traits & TRAIT_OPTIMIZER || !repeats_evenly(outer, inner))
		return false;
	size_t extra_calls = 0;
	unsigned extra_traits = 0;
	for (size_t i = 0; i < outer->name_count; i++) {
		if (pattern_calls(inner, outer->names[i].hash) == 0) {
			extra_calls += outer->names[i].calls;
			extra_traits |= outer->names[i].traits;
		}
	}
	if (extra_traits & TRAIT_BACKWARD)
		return false;
	return extra_traits & TRAIT_OPTIMIZER ||
	       (extra_calls >= MIN_UNNAMED_OPTIMIZER_CALLS && !(extra_traits & TRAIT_MODEL));
}

bool pattern_is_part_of(const struct pattern *pattern, const struct pattern *whole)
{
	const unsigned training = TRAIT_BACKWARD | TRAIT_OPTIMIZER;
	if ((whole->traits & training && !(pattern->traits & training)) ||
	    pattern_accumulates(whole, pattern))
		return true;
	if ((pattern->traits & training) == training || pattern->kernels * 10 > whole->kernels * 7)
		return false;
	size_t shared_calls = 0;
	size_t shared_names = 0;
	for (size_t i = 0; i < pattern->name_count; i++) {
		if (pattern_calls(whole, pattern->names[i].hash)) {
			shared_calls += pattern->names[i].calls;
			shared_names++;
		}
	}
	return shared_calls * 10 >= pattern->kernels * 9 &&
	       shared_names * 10 <= whole->name_count * 8;
}

int comparer_init(struct comparer *comparer, const struct main_stream *stream)
{
	size_t count = stream->timeline->name_count + 1;
	*comparer = (struct comparer){.stream = stream,
				      .wanted = calloc(count, sizeof(uint32_t)),
				      .used = calloc(count, sizeof(uint32_t))};
	return comparer->wanted && comparer->used ? 0 : -ENOMEM;
}

void comparer_release(struct comparer *comparer)
{
	free(comparer->wanted);
	free(comparer->used);
}

void comparer_set(struct comparer *comparer, const struct pattern *pattern)
{
	const struct timeline *timeline = comparer->stream->timeline;
	comparer->pattern = pattern;
	comparer->last_count = 0;
	for (size_t name = 0; name < timeline->name_count; name++)
		comparer->wanted[name] = pattern_calls(pattern, timeline->names[name].hash);
}

bool comparer_learn(struct comparer *comparer, const struct piece *piece, struct pattern *pattern)
{
	const struct main_stream *stream = comparer->stream;
	pattern->kernels = piece->to - piece->from;
	pattern->traits = main_stream_copies(stream, piece->span).traits;
	for (size_t kernel = piece->from; kernel < piece->to; kernel++) {
		comparer->used[stream->names[kernel]]++;
		pattern->traits |= main_stream_record(stream, kernel).traits;
	}
	size_t count = 0;
	for (size_t kernel = piece->from; kernel < piece->to; kernel++) {
		uint32_t *calls = &comparer->used[stream->names[kernel]];
		const struct timeline_name *name = &stream->timeline->names[stream->names[kernel]];
		if (*calls && count++ < PATTERN_MAX_NAMES)
			pattern->names[count - 1] =
				(struct pattern_name){name->hash, *calls, name->traits};
		*calls = 0;
	}
	if (count > PATTERN_MAX_NAMES)
		return false;
	pattern->name_count = count;
	qsort(pattern->names, count, sizeof(*pattern->names), compare_names);
	comparer_set(comparer, pattern);
	return true;
}

bool comparer_has_most_names(struct comparer *comparer, size_t from, size_t to)
{
	const uint32_t *names = comparer->stream->names;
	size_t found = 0;
	for (size_t kernel = from; kernel < to; kernel++)
		found += comparer->used[names[kernel]]++ == 0 && comparer->wanted[names[kernel]];
	for (size_t kernel = from; kernel < to; kernel++)
		comparer->used[names[kernel]] = 0;
	return found * 10 >= comparer->pattern->name_count * 9;
}

static bool has_same_kernels(struct comparer *comparer, size_t from, size_t to)
{
	const struct pattern *pattern = comparer->pattern;
	const struct timeline_name *known = comparer->stream->timeline->names;
	const uint32_t *names = comparer->stream->names;
	const uint32_t *wanted = comparer->wanted;
	uint32_t *used = comparer->used;
	size_t common = 0;
	for (size_t kernel = from; kernel < to; kernel++)
		common += used[names[kernel]]++ < wanted[names[kernel]];
	unsigned traits = 0;
	for (size_t kernel = from; kernel < to; kernel++) {
		used[names[kernel]] = 0;
		traits |= known[names[kernel]].traits;
	}
	/* A fused optimizer is so few kernels that a pass without it would match otherwise. */
	return !((traits ^ pattern->traits) & TRAIT_OPTIMIZER) &&
	       common * 10 >= (to - from + pattern->kernels - common) * 9;
}

bool comparer_matches(struct comparer *comparer, size_t from, size_t to)
{
	if (!counts_agree(to - from, comparer->pattern->kernels))
		return false;
	/* Most steps run the kernels of the step before in the same order. */
	const uint32_t *names = &comparer->stream->names[from];
	if (to - from != comparer->last_count ||
	    memcmp(names, comparer->last_names, (to - from) * sizeof(*names)) != 0)
		comparer->last_matched = has_same_kernels(comparer, from, to);
	comparer->last_names = names;
	comparer->last_count = to - from;
	return comparer->last_matched;
}
