/* Compares each piece with the usual one, and cuts back or removes those that were interrupted. */
#include "daemon/steps/interruptions.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/steps/pattern.h"
#include "proto/util/clock.h"
#include "proto/util/compare.h"

/* A checkpoint copies this much more to the host than four usual steps do. */
#define CHECKPOINT_BYTES (UINT64_C(1) << 20)
/* A job with no marks has paused if a piece takes this long, and also this many usual ones. */
#define PAUSE_NS (10 * SECOND_NS)
#define PAUSE_STEPS 20
/* A server waits for requests if it launches nothing for this many usual steps. */
#define SERVER_PAUSE_STEPS 4

enum measure {
	KERNELS,
	DURATION,
	/* This is the part of the span that is outside the piece's kernels. */
	PAUSE,
	BYTES_TO_HOST,
	MEASURE_COUNT
};

static struct time_span span_of_kernels(const struct main_stream *stream, const struct piece *piece)
{
	uint64_t from_ns =
		MIN(main_stream_record(stream, piece->from).start_ns, piece->span.until_ns);
	return (struct time_span){from_ns, MIN(main_stream_record(stream, piece->to - 1).end_ns,
					       piece->span.until_ns)};
}

static uint64_t length_ns(struct time_span span)
{
	return span.until_ns - span.from_ns;
}

static uint64_t measure(const struct main_stream *stream, const struct piece *piece,
			enum measure what)
{
	if (what == KERNELS)
		return piece->to - piece->from;
	if (what == BYTES_TO_HOST)
		return main_stream_copies(stream, piece->span).bytes_to_host;
	if (what == PAUSE)
		return length_ns(piece->span) - length_ns(span_of_kernels(stream, piece));
	return length_ns(piece->span);
}

/* A sample of this size is enough for a median. */
#define MAX_SAMPLE 255

/* Takes the medians of the pieces that are not known to be interrupted, if there are any. */
static void find_usual(const struct main_stream *stream, const struct pieces *pieces,
		       uint64_t usual[MEASURE_COUNT])
{
	size_t stride = pieces->count / MAX_SAMPLE + 1;
	for (int what = 0; what < MEASURE_COUNT; what++) {
		uint64_t values[MAX_SAMPLE];
		size_t count = 0;
		for (size_t i = 0; i < pieces->count; i += stride)
			if (!pieces->items[i].interrupted)
				values[count++] = measure(stream, &pieces->items[i], what);
		if (count == 0) {
			struct piece bare = pieces->items[0];
			bare.span = span_of_kernels(stream, &bare);
			values[count++] = measure(stream, &bare, what);
		}
		qsort(values, count, sizeof(*values), compare_uint64);
		usual[what] = values[(count - 1) / 2];
	}
}

/* Where marked steps are alike, one with twice the kernels has an evaluation phase in it. */
static void find_marked_evaluation(struct pieces *pieces, size_t usual_kernels)
{
	size_t alike = 0;
	for (size_t i = 0; i < pieces->count; i++)
		alike += counts_agree(pieces->items[i].to - pieces->items[i].from, usual_kernels);
	if (alike * 4 < pieces->count * 3)
		return;
	for (struct piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
		if (piece->to - piece->from <= usual_kernels * 2)
			continue;
		piece->interrupted = true;
		if (pieces->pause_first)
			piece->from = piece->to - usual_kernels;
		else
			piece->to = piece->from + usual_kernels;
	}
}

static bool has_checkpoint_or_pause(const struct main_stream *stream, enum cut_method method,
				    const struct piece *piece, const uint64_t usual[MEASURE_COUNT])
{
	uint64_t duration_ns = length_ns(piece->span);
	if (duration_ns - duration_ns / 3 <= usual[DURATION])
		return false;
	if (measure(stream, piece, BYTES_TO_HOST) > 4 * usual[BYTES_TO_HOST] + CHECKPOINT_BYTES)
		return true;
	if (method == CUT_BY_GRAPHS)
		return measure(stream, piece, PAUSE) / SERVER_PAUSE_STEPS >
		       length_ns(span_of_kernels(stream, piece));
	return method == CUT_BY_PATTERNS && duration_ns > PAUSE_NS &&
	       duration_ns / PAUSE_STEPS > usual[DURATION];
}

static void cut_back(const struct main_stream *stream, bool pause_first, uint64_t pause_ns,
		     struct piece *piece)
{
	struct time_span kernels = span_of_kernels(stream, piece);
	struct time_span *span = &piece->span;
	if (pause_first)
		span->from_ns = kernels.from_ns - MIN(pause_ns, kernels.from_ns - span->from_ns);
	else
		span->until_ns =
			kernels.until_ns + MIN(pause_ns, span->until_ns - kernels.until_ns);
}

/* A loss is known only by its minute, in which a step counts if it shows no sign of one. */
static bool may_lack_records(const struct timeline *timeline, const struct piece *piece,
			     const uint64_t usual[MEASURE_COUNT])
{
	if (time_spans_overlap_ns(&timeline->gaps, piece->span))
		return true;
	if (!time_spans_overlap_ns(&timeline->lossy, piece->span))
		return false;
	uint64_t kernels = piece->to - piece->from;
	uint64_t difference = MAX(kernels, usual[KERNELS]) - MIN(kernels, usual[KERNELS]);
	return difference * 100 > usual[KERNELS] ||
	       length_ns(piece->span) > usual[DURATION] + usual[DURATION] / 2;
}

uint64_t interruptions_remove(const struct main_stream *stream, enum cut_method method,
			      struct pieces *pieces)
{
	uint64_t usual[MEASURE_COUNT];
	find_usual(stream, pieces, usual);
	if (method == CUT_BY_MARKS)
		find_marked_evaluation(pieces, usual[KERNELS]);
	size_t kept = 0;
	for (size_t i = 0; i < pieces->count; i++) {
		struct piece piece = pieces->items[i];
		if (piece.interrupted || has_checkpoint_or_pause(stream, method, &piece, usual)) {
			cut_back(stream, pieces->pause_first, usual[PAUSE], &piece);
			if (has_checkpoint_or_pause(stream, method, &piece, usual))
				continue;
		}
		if (length_ns(piece.span) && !may_lack_records(stream->timeline, &piece, usual))
			pieces->items[kept++] = piece;
	}
	pieces->count = kept;
	return usual[DURATION];
}
