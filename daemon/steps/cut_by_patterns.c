/*
 * Cuts a stream where its kernels repeat.
 *
 * The known pattern takes its pieces first. The longest run of kernels that is left is searched for
 * another pattern, and so on. Then patterns that are only a part of another, such as evaluation,
 * give their pieces back. Last come the steps that run into something else, and so have no next
 * step to end them:
 *
 *     kernels   | step | step | step | eval | eval | eval | step | step |
 *     pieces    |------|------|------|                    |------|------|
 */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "daemon/steps/cutting.h"
#include "daemon/steps/pattern_search.h"

#define MAX_PATTERNS 6
#define MAX_SEARCHES 8
#define MIN_SEARCHED_KERNELS 6

/* A kernel's owner is one of these, or else 1 plus the number of the pattern whose piece it is in.
 */
#define FREE 0
#define SEARCHED (MAX_PATTERNS + 1)

struct cutter {
	const struct main_stream *stream;
	struct comparer comparer;
	struct pieces *pieces;
	uint8_t *owners;
	/* These are the cuts of the pattern that is in use. */
	uint32_t *cuts;
	size_t cut_count;
	struct pattern *patterns;
	size_t pattern_count;
	size_t piece_counts[MAX_PATTERNS];
	bool is_part[MAX_PATTERNS];
};

/* Returns the first kernel from `from` on that has this name, or else the stream's count. */
static size_t next_call(const struct main_stream *stream, size_t name, size_t from)
{
	static_assert(sizeof(wchar_t) == sizeof(*stream->names), "wmemchr must search whole names");
	const wchar_t *names = (const wchar_t *)stream->names;
	const wchar_t *call = wmemchr(&names[from], (wchar_t)name, stream->count - from);
	return call ? (size_t)(call - names) : stream->count;
}

static void use_pattern(struct cutter *cutter, size_t number)
{
	const struct main_stream *stream = cutter->stream;
	const struct timeline *timeline = stream->timeline;
	const struct cut_rule *rule = &cutter->patterns[number].rule;
	comparer_set(&cutter->comparer, &cutter->patterns[number]);
	size_t name = 0;
	while (name < timeline->name_count && !(timeline->names[name].hash == rule->boundary &&
						timeline->names[name].traits & TRAIT_KERNEL))
		name++;
	cutter->cut_count = 0;
	for (size_t kernel = next_call(stream, name, 0), earliest = 0; kernel < stream->count;
	     kernel = next_call(stream, name, kernel + 1)) {
		if (kernel >= earliest && kernel >= rule->offset)
			cutter->cuts[cutter->cut_count++] = (uint32_t)(kernel - rule->offset);
		earliest = kernel + rule->spacing;
	}
	/* The last step may have begun, though its boundary has not been called yet. */
	if (rule->offset == 0 || cutter->cut_count == 0)
		return;
	size_t last = cutter->cuts[cutter->cut_count - 1];
	size_t next = last + cutter->patterns[number].kernels;
	size_t begun = stream->count - MIN(stream->count, next);
	if (begun > 0 && begun <= rule->offset &&
	    memcmp(&stream->names[last], &stream->names[next], begun * sizeof(*stream->names)) == 0)
		cutter->cuts[cutter->cut_count++] = (uint32_t)next;
}

/* Returns the first kernel from `from` on that is in a piece, or else `to`. */
static size_t end_of_untaken(const struct cutter *cutter, size_t from, size_t to)
{
	while (from < to && (cutter->owners[from] == FREE || cutter->owners[from] == SEARCHED))
		from++;
	return from;
}

static int take(struct cutter *cutter, size_t number, struct piece piece)
{
	memset(&cutter->owners[piece.from], (int)number + 1, piece.to - piece.from);
	cutter->piece_counts[number]++;
	return pieces_add(cutter->pieces, piece);
}

static int take_matching_pieces(struct cutter *cutter, size_t number)
{
	use_pattern(cutter, number);
	int rc = 0;
	for (size_t i = 1; rc == 0 && i < cutter->cut_count; i++) {
		size_t from = cutter->cuts[i - 1];
		size_t to = cutter->cuts[i];
		if ((number == 0 || end_of_untaken(cutter, from, to) == to) &&
		    comparer_matches(&cutter->comparer, from, to))
			rc = take(cutter, number, piece_between(cutter->stream, from, to));
	}
	return rc;
}

static struct piece longest_free_run(const struct cutter *cutter)
{
	struct piece longest = {0};
	size_t count = cutter->stream->count;
	for (size_t to = 0; to < count;) {
		const uint8_t *found = memchr(&cutter->owners[to], FREE, count - to);
		if (!found)
			break;
		size_t from = (size_t)(found - cutter->owners);
		for (to = from; to < count && cutter->owners[to] == FREE;)
			to++;
		if (to - from > longest.to - longest.from)
			longest = (struct piece){.from = from, .to = to};
	}
	return longest;
}

static int search_the_rest(struct cutter *cutter)
{
	int rc = 0;
	for (int i = 0; rc == 0 && i < MAX_SEARCHES && cutter->pattern_count < MAX_PATTERNS; i++) {
		struct piece run = longest_free_run(cutter);
		if (run.to - run.from < MIN_SEARCHED_KERNELS)
			break;
		size_t number = cutter->pattern_count;
		rc = pattern_search(&cutter->comparer, run.from, run.to, &cutter->patterns[number]);
		if (rc > 0)
			rc = take_matching_pieces(cutter, number);
		if (cutter->piece_counts[number])
			cutter->pattern_count++;
		else
			memset(&cutter->owners[run.from], SEARCHED, run.to - run.from);
	}
	return rc;
}

static void give_back_parts(struct cutter *cutter)
{
	for (size_t part = 0; part < cutter->pattern_count; part++)
		for (size_t whole = 0; whole < cutter->pattern_count; whole++)
			cutter->is_part[part] |= !cutter->is_part[whole] && whole != part &&
						 pattern_is_part_of(&cutter->patterns[part],
								    &cutter->patterns[whole]);
	struct pieces *pieces = cutter->pieces;
	size_t kept = 0;
	for (size_t i = 0; i < pieces->count; i++) {
		struct piece piece = pieces->items[i];
		if (cutter->is_part[cutter->owners[piece.from] - 1])
			memset(&cutter->owners[piece.from], FREE, piece.to - piece.from);
		else
			pieces->items[kept++] = piece;
	}
	pieces->count = kept;
}

/* Takes a step that has some more or fewer kernels than usual, as the first one may, or that
 * something else follows. */
static int take_unusual_piece(struct cutter *cutter, size_t number, size_t from, size_t next_cut)
{
	const struct main_stream *stream = cutter->stream;
	size_t kernels = cutter->patterns[number].kernels;
	size_t to = end_of_untaken(cutter, from, next_cut);
	bool much_longer = (to - from) * 2 > kernels * 3;
	if ((to - from) * 2 < kernels || (to == stream->count && !much_longer))
		return 0;
	if (to == next_cut && !much_longer) {
		bool has_step = comparer_has_most_names(&cutter->comparer, from, to);
		return has_step ? take(cutter, number, piece_between(stream, from, to)) : 0;
	}
	size_t end = from + kernels < to ? from + kernels : to;
	if (!comparer_matches(&cutter->comparer, from, end))
		return 0;
	struct piece piece = piece_between(stream, from, to - (to == stream->count));
	piece.to = end;
	piece.interrupted = end < to;
	return take(cutter, number, piece);
}

static int take_unusual_pieces(struct cutter *cutter, size_t number)
{
	use_pattern(cutter, number);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < cutter->cut_count; i++)
		rc = take_unusual_piece(cutter, number, cutter->cuts[i],
					i + 1 < cutter->cut_count ? cutter->cuts[i + 1]
								  : cutter->stream->count);
	return rc;
}

static int compare_pieces(const void *left, const void *right)
{
	size_t a = ((const struct piece *)left)->from;
	size_t b = ((const struct piece *)right)->from;
	return (a > b) - (a < b);
}

/* A pattern that had to be taken early may turn out to be one pass of a longer step. */
static int start_with_known(struct cutter *cutter, const struct known_pattern *known)
{
	if (known->pattern.kernels == 0)
		return 0;
	struct pattern *first = &cutter->patterns[cutter->pattern_count++];
	int rc = known->sure ? 0
			     : pattern_search(&cutter->comparer, 0, cutter->stream->count, first);
	if (rc <= 0 || !pattern_accumulates(first, &known->pattern))
		pattern_copy(first, &known->pattern);
	return rc < 0 ? rc : take_matching_pieces(cutter, 0);
}

static void remember_last(const struct cutter *cutter, bool seen_enough,
			  struct known_pattern *known)
{
	const struct pieces *pieces = cutter->pieces;
	size_t number = cutter->owners[pieces->items[pieces->count - 1].from] - 1U;
	bool was_sure = number == 0 && known->sure;
	pattern_copy(&known->pattern, &cutter->patterns[number]);
	known->sure = was_sure || seen_enough || known->pattern.traits & TRAIT_OPTIMIZER ||
		      cutter->piece_counts[number] >= PATTERN_LONG_SERIES;
}

int cut_by_patterns(const struct main_stream *stream, bool seen_enough, struct known_pattern *known,
		    struct pieces *pieces)
{
	struct cutter cutter = {.stream = stream,
				.pieces = pieces,
				.owners = calloc(stream->count + 1, 1),
				.cuts = malloc((stream->count + 1) * sizeof(uint32_t)),
				.patterns = malloc(MAX_PATTERNS * sizeof(struct pattern))};
	int rc = comparer_init(&cutter.comparer, stream);
	if (!cutter.owners || !cutter.cuts || !cutter.patterns)
		rc = -ENOMEM;
	if (rc == 0)
		rc = start_with_known(&cutter, known);
	if (rc == 0)
		rc = search_the_rest(&cutter);
	if (rc == 0)
		give_back_parts(&cutter);
	for (size_t number = 0; rc == 0 && number < cutter.pattern_count; number++)
		if (!cutter.is_part[number])
			rc = take_unusual_pieces(&cutter, number);
	if (rc == 0 && pieces->count) {
		qsort(pieces->items, pieces->count, sizeof(*pieces->items), compare_pieces);
		remember_last(&cutter, seen_enough, known);
	}
	comparer_release(&cutter.comparer);
	free(cutter.owners);
	free(cutter.cuts);
	free(cutter.patterns);
	return rc;
}
