/*
 * Cuts a server's stream at each launch of a graph. Its graphs differ with the size of the batch,
 * so their kernels need not repeat. The kernels of one launch share a correlation id.
 */
#include "daemon/steps/cutting.h"

/* A smaller graph is a part of a layer, as in a model that is captured piece by piece. */
#define MIN_GRAPH_KERNELS 32

static size_t end_of_launch(const struct main_stream *stream, size_t from)
{
	uint64_t correlation = main_stream_record(stream, from).correlation;
	size_t to = from + 1;
	while (correlation != VALUE_UNKNOWN && to < stream->count &&
	       main_stream_record(stream, to).correlation == correlation)
		to++;
	return to;
}

/* Each large launch has two of the kernels that this looks at, so most jobs need no more reading.
 */
static bool may_have_graphs(const struct main_stream *stream)
{
	const size_t stride = MIN_GRAPH_KERNELS / 2;
	for (size_t kernel = stride; kernel < stream->count; kernel += stride) {
		uint64_t correlation = main_stream_record(stream, kernel).correlation;
		if (correlation != VALUE_UNKNOWN &&
		    correlation == main_stream_record(stream, kernel - stride).correlation)
			return true;
	}
	return false;
}

/* Training may take several graphs for one step, so it is left to the patterns. */
static bool is_training(const struct timeline *timeline)
{
	unsigned signs = 0;
	for (size_t name = 0; name < timeline->name_count; name++)
		signs |= timeline->names[name].traits & (TRAIT_BACKWARD | TRAIT_OPTIMIZER);
	for (size_t i = 0; signs && i < timeline->count; i++)
		if (timeline_record(timeline, i).traits & signs)
			return true;
	return false;
}

int cut_by_graphs(const struct main_stream *stream, struct pieces *pieces)
{
	if (is_training(stream->timeline) || !may_have_graphs(stream))
		return 0;
	size_t in_graphs = 0;
	size_t last_from = 0;
	size_t last_to = 0;
	int rc = 0;
	for (size_t from = 0, to; rc == 0 && from < stream->count; from = to) {
		to = end_of_launch(stream, from);
		if (to - from < MIN_GRAPH_KERNELS)
			continue;
		if (in_graphs) {
			struct piece piece = piece_between(stream, last_from, from);
			/* Sampling takes a few kernels, and an eager prefill a whole pass. */
			piece.interrupted = (from - last_to) * 2 > last_to - last_from;
			piece.to = last_to;
			rc = pieces_add(pieces, piece);
		}
		in_graphs += to - from;
		last_from = from;
		last_to = to;
	}
	if (in_graphs * 5 < stream->count)
		pieces->count = 0;
	return rc;
}
