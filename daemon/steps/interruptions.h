/* Keeps checkpoints, evaluation, long pauses and missing records from looking like slow steps. */
#pragma once

#include "daemon/steps/main_stream.h"

/* This says how the pieces were cut, and so what else may lie in them. */
enum cut_method {
	CUT_BY_MARKS,
	CUT_BY_GRAPHS,
	CUT_BY_PATTERNS,
};

/*
 * Cuts an interrupted piece back to its own kernels and the usual pause between steps. Removes a
 * piece that is interrupted among its kernels, or whose length missing records may have changed.
 * There must be a piece. Returns their median length.
 */
uint64_t interruptions_remove(const struct main_stream *stream, enum cut_method method,
			      struct pieces *pieces);
