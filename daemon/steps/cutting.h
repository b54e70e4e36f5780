/*
 * The three ways to cut a stream into pieces. Each adds to an empty list, in the order of time, and
 * returns 0 or -ENOMEM.
 */
#pragma once

#include "daemon/steps/pattern.h"

/* Says which marks a stream is cut at, and how far that has come. */
struct mark_position {
	enum mark_kind kind;
	uint64_t optimizer;
	/* The mark of this time, if it is not 0, was carried to the start of the timeline. */
	uint64_t time_ns;
};

/*
 * Cuts at the marks that *position names, and moves it to the end of the last piece. Returns 1
 * instead of 0 if any such mark was found, even if that gave no piece.
 */
int cut_by_marks(const struct main_stream *stream, struct mark_position *position,
		 struct pieces *pieces);

/* Cuts at the launches of graphs, if those are the iterations of a server. */
int cut_by_graphs(const struct main_stream *stream, struct pieces *pieces);

/* What cut_by_patterns keeps from one timeline to the next. */
struct known_pattern {
	/* It has an optimizer, or was seen for so long that no longer step can enclose it. */
	bool sure;
	struct pattern pattern;
};

/*
 * Cuts where the known pattern, or any new one, repeats. Sets *known to the pattern of the last
 * piece. It is sure if `seen_enough` is set.
 */
int cut_by_patterns(const struct main_stream *stream, bool seen_enough, struct known_pattern *known,
		    struct pieces *pieces);
