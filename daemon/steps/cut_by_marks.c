/*
 * Carries a program's marks to the GPU, and cuts there. The host runs ahead, so a mark lies between
 * the last kernel launched before it and the first one launched after it. With no launch calls, a
 * kernel's start has to stand in for its launch.
 */
#include <sys/param.h>

#include "daemon/steps/cutting.h"

static uint64_t launch_time_ns(const struct main_stream *stream, size_t kernel)
{
	const uint64_t *launched_ns = stream->timeline->launched_ns;
	/* A kernel that lacks its call among others that have one was launched before them. */
	return launched_ns ? launched_ns[stream->records[kernel]]
			   : main_stream_record(stream, kernel).start_ns;
}

/* Returns the time on the GPU of a mark that lies just before this kernel. */
static uint64_t boundary_ns(const struct main_stream *stream, bool ends_step, size_t kernel)
{
	if (!ends_step || kernel == 0)
		return main_stream_record(stream, kernel).start_ns;
	uint64_t end_ns = main_stream_record(stream, kernel - 1).end_ns;
	return kernel < stream->count ? MIN(end_ns, main_stream_record(stream, kernel).start_ns)
				      : end_ns;
}

/* With no kernel after a mark, some that were launched before it may not have run yet. */
static bool last_piece_is_whole(const struct main_stream *stream, const struct pieces *pieces,
				size_t from)
{
	const struct timeline *timeline = stream->timeline;
	if (!timeline->last || !pieces->pause_first)
		return false;
	if (timeline->ended)
		return true;
	if (pieces->count == 0)
		return false;
	const struct piece *before = &pieces->items[pieces->count - 1];
	return stream->count - from == before->to - before->from;
}

int cut_by_marks(const struct main_stream *stream, struct mark_position *position,
		 struct pieces *pieces)
{
	const struct timeline *timeline = stream->timeline;
	pieces->pause_first = position->kind != MARK_PROFILER;
	bool open = position->time_ns != 0;
	bool found = open;
	struct piece piece = {.span.from_ns = timeline->span.from_ns};
	for (size_t i = 0; i < timeline->mark_count; i++) {
		const struct mark *mark = &timeline->marks[i];
		if (mark->kind != position->kind || mark->optimizer != position->optimizer ||
		    mark->time_ns <= position->time_ns)
			continue;
		found = true;
		while (piece.to < stream->count && launch_time_ns(stream, piece.to) < mark->time_ns)
			piece.to++;
		if (piece.to == stream->count &&
		    !(open && last_piece_is_whole(stream, pieces, piece.from)))
			break;
		if (open && piece.to == piece.from)
			continue;
		piece.span.until_ns = boundary_ns(stream, pieces->pause_first, piece.to);
		if (open && piece.span.until_ns <= piece.span.from_ns)
			continue;
		int rc = open ? pieces_add(pieces, piece) : 0;
		if (rc < 0)
			return rc;
		position->time_ns = mark->time_ns;
		piece.from = piece.to;
		piece.span.from_ns = piece.span.until_ns;
		open = true;
	}
	return found;
}
