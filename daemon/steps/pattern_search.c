/*
 * Looks for the pattern of a step.
 *
 * 1. Each kernel that is called three times is a candidate boundary. The stream is cut at all its
 *    calls, and also at only the first call of each burst. Counting the kernels between the cuts
 *    is cheap, and rules out nearly all candidates.
 * 2. Of the candidates whose pieces have about the same length, one is tried: its pieces must hold
 *    the same kernels, and must look like steps and not like the layers of one pass.
 * 3. Of the patterns with the most signs of training the shortest wins, unless a longer one is
 *    several of it and then an optimizer.
 */
#include "daemon/steps/pattern_search.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

#define MIN_CALLS 3
#define MIN_KERNELS 3
/* These bound the work for one search. */
#define MAX_TRIES 32
#define MAX_TRIES_PER_LENGTH 4
#define MAX_PATTERNS 8
/* A loop that is faster than this is a loop within a step. */
#define MIN_STEP_NS (100 * MICROSECOND_NS)
/* With no sign of a step in it, a loop must be this slow. */
#define MIN_PLAIN_STEP_NS MILLISECOND_NS

struct candidate {
	uint32_t name;
	size_t spacing;
	/* Most of its pieces have about this many kernels. */
	size_t length;
	/* The pieces of that length have this many kernels in all, and the first begins here. */
	size_t covered;
	size_t first;
	bool tried;
	/* This many candidates of its length were tried in vain. */
	int failures;
};

struct search {
	struct comparer *comparer;
	const struct main_stream *stream;
	size_t from;
	size_t to;
	/* The calls of a name are the kernels in `calls` from starts[name] up to starts[name + 1].
	 */
	uint32_t *starts;
	uint32_t *calls;
	/* These are the cuts of the candidate that was cut last. */
	uint32_t *cuts;
	size_t cut_count;
	struct candidate *candidates;
	size_t candidate_count;
	size_t candidate_capacity;
	struct pattern *patterns;
	size_t pattern_count;
};

static size_t call_count(const struct search *search, size_t name)
{
	return search->starts[name + 1] - search->starts[name];
}

static void index_calls(struct search *search)
{
	const uint32_t *names = search->stream->names;
	/* The kernel after the run may end its last piece. */
	size_t end = search->to + (search->to < search->stream->count);
	for (size_t kernel = search->from; kernel < end; kernel++)
		search->starts[names[kernel] + 2]++;
	for (size_t name = 0; name < search->stream->timeline->name_count; name++)
		search->starts[name + 2] += search->starts[name + 1];
	for (size_t kernel = search->from; kernel < end; kernel++)
		search->calls[search->starts[names[kernel] + 1]++] = (uint32_t)kernel;
}

static void cut(struct search *search, const struct candidate *candidate)
{
	const uint32_t *calls = &search->calls[search->starts[candidate->name]];
	uint32_t *cuts = search->cuts;
	const size_t spacing = candidate->spacing;
	size_t kept = 1;
	cuts[0] = calls[0];
	/* Where bursts end cannot be predicted, so this does not branch. */
	for (size_t i = 1, count = call_count(search, candidate->name); i < count; i++) {
		cuts[kept] = calls[i];
		kept += calls[i] - calls[i - 1] >= spacing;
	}
	search->cut_count = kept;
}

/* Holds a majority vote, weighted by length, among pieces that are as long as the one before. */
static size_t usual_length(const struct search *search)
{
	const uint32_t *cuts = search->cuts;
	size_t usual = 0;
	size_t lead = 0;
	for (size_t i = 2; i < search->cut_count; i++) {
		size_t length = cuts[i] - cuts[i - 1];
		if (!counts_agree(length, cuts[i - 1] - cuts[i - 2]))
			continue;
		if (counts_agree(length, usual)) {
			lead += length;
		} else if (lead >= length) {
			lead -= length;
		} else {
			usual = length;
			lead = length - lead;
		}
	}
	return usual;
}

static int add_candidate(struct search *search, uint32_t name, size_t spacing)
{
	struct candidate candidate = {.name = name, .spacing = spacing};
	cut(search, &candidate);
	candidate.length = usual_length(search);
	/* Even if all pieces had nearly that length, they might be too few. */
	size_t most_covered = (search->cut_count - 1) * (candidate.length * 10 / 9);
	if (candidate.length < MIN_KERNELS || most_covered * 4 < search->to - search->from)
		return 0;
	for (size_t i = search->cut_count - 1; i > 0; i--) {
		size_t length = search->cuts[i] - search->cuts[i - 1];
		if (counts_agree(length, candidate.length)) {
			candidate.covered += length;
			candidate.first = search->cuts[i - 1];
		}
	}
	if (candidate.covered * 4 < search->to - search->from)
		return 0;
	if (ARRAY_RESERVE(search->candidates, search->candidate_capacity,
			  search->candidate_count + 1) < 0)
		return -ENOMEM;
	search->candidates[search->candidate_count++] = candidate;
	return 0;
}

static int list_candidates(struct search *search)
{
	int rc = 0;
	for (uint32_t name = 0; rc == 0 && name < search->stream->timeline->name_count; name++) {
		size_t count = call_count(search, name);
		if (count < MIN_CALLS)
			continue;
		const uint32_t *calls = &search->calls[search->starts[name]];
		size_t mean_distance = (calls[count - 1] - calls[0]) / (count - 1);
		rc = add_candidate(search, name, 0);
		if (rc == 0)
			rc = add_candidate(search, name, mean_distance * 3 / 2 + 1);
	}
	return rc;
}

/* The order depends only on the kernels, and not on how the timeline numbers their names. */
static bool is_surer(const struct candidate *a, const struct candidate *b)
{
	if (a->spacing != b->spacing && !(a->spacing && b->spacing))
		return a->spacing == 0;
	return a->first < b->first;
}

/* Returns the earliest of those that have the best one's length and cover nearly as much. */
static struct candidate *next_candidate(const struct search *search)
{
	struct candidate *end = search->candidates + search->candidate_count;
	struct candidate *best = NULL;
	for (struct candidate *other = search->candidates; other < end; other++)
		if (!other->tried && (!best || other->covered > best->covered ||
				      (other->covered == best->covered && is_surer(other, best))))
			best = other;
	struct candidate *next = best;
	for (struct candidate *other = search->candidates; best && other < end; other++)
		if (!other->tried && counts_agree(other->length, best->length) &&
		    other->covered + best->length * 3 / 2 >= best->covered && is_surer(other, next))
			next = other;
	return next;
}

/* The pieces that match a pattern. */
struct series {
	size_t count;
	/* This many of them follow another at once. */
	size_t adjacent;
	size_t covered;
	size_t from;
	size_t to;
	uint64_t total_ns;
};

static uint64_t time_between_ns(const struct main_stream *stream, size_t from, size_t to)
{
	return main_stream_record(stream, to).start_ns - main_stream_record(stream, from).start_ns;
}

static struct series match_pieces(const struct search *search)
{
	struct series series = {0};
	/* The pieces from this kernel on are adjacent, so their times are read only at the ends. */
	size_t adjacent_from = 0;
	for (size_t i = 1; i < search->cut_count; i++) {
		size_t from = search->cuts[i - 1];
		size_t to = search->cuts[i];
		if (!comparer_matches(search->comparer, from, to))
			continue;
		if (series.count++ == 0) {
			series.from = adjacent_from = from;
		} else if (series.to == from) {
			series.adjacent++;
		} else {
			series.total_ns +=
				time_between_ns(search->stream, adjacent_from, series.to);
			adjacent_from = from;
		}
		series.to = to;
		series.covered += to - from;
	}
	if (series.count)
		series.total_ns += time_between_ns(search->stream, adjacent_from, series.to);
	return series;
}

/* Counts the names that recur, and those that do not, among the kernels from `from` up to `to`. */
struct name_counts {
	size_t recurring;
	size_t rare;
};

static struct name_counts count_names(const struct search *search, size_t from, size_t to)
{
	struct name_counts counts = {0};
	for (size_t name = 0; name < search->stream->timeline->name_count; name++) {
		size_t calls = 0;
		for (size_t i = search->starts[name];
		     i < search->starts[name + 1] && calls < MIN_CALLS; i++)
			calls += search->calls[i] >= from && search->calls[i] <= to;
		counts.recurring += calls == MIN_CALLS;
		counts.rare += calls > 0 && calls < MIN_CALLS;
	}
	return counts;
}

static bool is_training(const struct pattern *pattern)
{
	return pattern->traits & TRAIT_BACKWARD &&
	       pattern->traits & (TRAIT_OPTIMIZER | TRAIT_FROM_HOST);
}

/*
 * A model whose weights are offloaded copies them to the GPU layer by layer, and those copies fill
 * most of each layer's time. They are no sign of a step, as the copy of a batch is.
 */
static bool is_mostly_copies_from_host(const struct timeline *timeline, struct time_span span)
{
	uint64_t copy_ns = 0;
	for (size_t i = timeline_find(timeline, span.from_ns);
	     i < timeline->count && timeline_record(timeline, i).start_ns < span.until_ns; i++) {
		struct gpu_record record = timeline_record(timeline, i);
		if (record.traits & TRAIT_FROM_HOST)
			copy_ns += record.end_ns - record.start_ns;
	}
	uint64_t span_ns = span.until_ns - span.from_ns;
	return span_ns >= MIN_PLAIN_STEP_NS && copy_ns > span_ns / 4 * 3;
}

/* The fewer signs of a step the pattern has, the more of the stream it has to explain. */
static bool looks_like_steps(const struct search *search, const struct pattern *pattern,
			     const struct series *series, const struct piece *typical)
{
	size_t kernels = search->to - search->from;
	if (series->count == 0 || series->adjacent * 3 < series->count || pattern->name_count < 2 ||
	    series->covered * 4 < kernels || series->total_ns / series->count < MIN_STEP_NS)
		return false;
	struct name_counts all = count_names(search, search->from, search->to);
	size_t names = pattern->name_count;
	if (is_training(pattern))
		return names * 4 >= all.recurring;
	unsigned traits = pattern->traits;
	if (is_mostly_copies_from_host(search->stream->timeline, typical->span))
		traits &= ~(unsigned)TRAIT_FROM_HOST;
	if (traits & TRAIT_FROM_HOST && series->count >= 8 &&
	    names * 10 >= count_names(search, series->from, series->to).recurring * 8)
		return true;
	if (series->covered * 2 < kernels || names * 10 < all.recurring * 8)
		return false;
	if (traits &
	    (TRAIT_FROM_HOST | TRAIT_TO_HOST | TRAIT_BACKWARD | TRAIT_OPTIMIZER | TRAIT_GRAPH))
		return true;
	/* The layers of one pass have an embedding before them and a head after them. */
	return series->total_ns / series->count >= MIN_PLAIN_STEP_NS &&
	       (all.rare * 10 <= names || series->count >= PATTERN_LONG_SERIES);
}

/*
 * Returns how many kernels before the boundary's call a step begins. That is where the kernels
 * begin, if they repeat from there on. Otherwise it is after the optimizer, or where the repetition
 * begins.
 */
static size_t offset_of(const struct search *search, const struct series *series,
			const struct piece *typical)
{
	const struct main_stream *stream = search->stream;
	const uint32_t *names = stream->names;
	size_t next = 0;
	while (search->cuts[next] <= series->from)
		next++;
	size_t length = search->cuts[next] - series->from;
	size_t first = series->from;
	while (first > search->from && series->from - first < length - 1 &&
	       names[first - 1] == names[first - 1 + length])
		first--;
	for (size_t kernel = typical->to; first > search->from && kernel > typical->from; kernel--)
		if (stream->timeline->names[names[kernel - 1]].traits & TRAIT_OPTIMIZER)
			return typical->to - kernel;
	return series->from - first;
}

/* Returns a piece of the usual length from the middle of the series, past any warm-up. */
static struct piece typical_piece(const struct search *search, const struct candidate *candidate)
{
	size_t i = 0;
	for (size_t covered = 0; covered * 2 <= candidate->covered && i + 1 < search->cut_count;) {
		i++;
		if (counts_agree(search->cuts[i] - search->cuts[i - 1], candidate->length))
			covered += search->cuts[i] - search->cuts[i - 1];
	}
	return piece_between(search->stream, search->cuts[i - 1], search->cuts[i]);
}

/* Adds the candidate's pattern if it holds steps. Returns whether its pieces agree at all. */
static bool try_candidate(struct search *search, const struct candidate *candidate)
{
	struct pattern *pattern = &search->patterns[search->pattern_count];
	cut(search, candidate);
	struct piece piece = typical_piece(search, candidate);
	if (!comparer_learn(search->comparer, &piece, pattern))
		return true;
	struct series series = match_pieces(search);
	if (looks_like_steps(search, pattern, &series, &piece)) {
		pattern->rule =
			(struct cut_rule){search->stream->timeline->names[candidate->name].hash,
					  candidate->spacing, offset_of(search, &series, &piece)};
		search->pattern_count++;
		return true;
	}
	return series.adjacent && series.covered * 2 >= candidate->covered;
}

static void try_candidates(struct search *search)
{
	for (int tries = 0; tries < MAX_TRIES && search->pattern_count < MAX_PATTERNS; tries++) {
		struct candidate *candidate = next_candidate(search);
		if (!candidate)
			return;
		candidate->tried = true;
		bool agrees = try_candidate(search, candidate);
		for (size_t i = 0; i < search->candidate_count; i++) {
			struct candidate *other = &search->candidates[i];
			if (counts_agree(other->length, candidate->length))
				other->tried |= agrees || ++other->failures == MAX_TRIES_PER_LENGTH;
		}
	}
}

/* The more of a training step a pattern has, the higher it ranks. */
static int rank_of(const struct pattern *pattern)
{
	return is_training(pattern) ? 1 + !!(pattern->traits & TRAIT_OPTIMIZER) : 0;
}

static const struct pattern *choose_pattern(const struct search *search)
{
	const struct pattern *end = search->patterns + search->pattern_count;
	const struct pattern *chosen = search->patterns;
	for (const struct pattern *other = chosen + 1; other < end; other++)
		if (rank_of(other) > rank_of(chosen) ||
		    (rank_of(other) == rank_of(chosen) && other->kernels < chosen->kernels))
			chosen = other;
	const struct pattern *outer = NULL;
	for (const struct pattern *other = search->patterns; other < end; other++)
		if (pattern_accumulates(other, chosen) &&
		    (!outer || other->kernels < outer->kernels))
			outer = other;
	return outer ? outer : chosen;
}

int pattern_search(struct comparer *comparer, size_t from, size_t to, struct pattern *pattern)
{
	struct search search = {
		.comparer = comparer,
		.stream = comparer->stream,
		.from = from,
		.to = to,
		.starts = calloc(comparer->stream->timeline->name_count + 2, sizeof(uint32_t)),
		.calls = calloc(to - from + 1, sizeof(uint32_t)),
		.cuts = calloc(to - from + 1, sizeof(uint32_t)),
		.patterns = malloc(MAX_PATTERNS * sizeof(struct pattern)),
	};
	int rc = search.starts && search.calls && search.cuts && search.patterns ? 0 : -ENOMEM;
	if (rc == 0) {
		index_calls(&search);
		rc = list_candidates(&search);
	}
	if (rc == 0)
		try_candidates(&search);
	if (search.pattern_count) {
		pattern_copy(pattern, choose_pattern(&search));
		rc = 1;
	}
	free(search.starts);
	free(search.calls);
	free(search.cuts);
	free(search.candidates);
	free(search.patterns);
	return rc;
}
