/* The coverage of an answer: the sources and times that it rests on, and what it lacks. */
#pragma once

#include "daemon/query/answer/caveat.h"
#include "daemon/query/answer/gap_list.h"
#include "daemon/query/answer/loss_series.h"
#include "daemon/query/answer/replies.h"
#include "daemon/query/select/catalog.h"
#include "daemon/store/read/read_summaries.h"

/* Each becomes one message, with the count and the times that were noted for it. */
enum caveat {
#define CAVEAT(name, code, text) CAVEAT_##name,
#include "daemon/query/answer/caveats.def"
#undef CAVEAT
	CAVEAT_COUNT
};

/* There are at most this many warnings on gaps, and each names at most this many windows. */
#define COVERAGE_MAX_GAP_NOTES 8
#define COVERAGE_NAMED_WINDOWS 3

/* The gaps of one state and reason. */
struct gap_note {
	struct caveat_note note;
	/* These are the first gaps that were met, sorted by time. */
	struct window windows[COVERAGE_NAMED_WINDOWS];
	/* This is the sum of all the gaps' lengths within the answer's window. */
	uint64_t missing_ns;
	int64_t first_source;
	bool several_sources;
	Kprof__TracingState state;
	char reason[LIMIT_TEXT_BYTES + 1];
};

struct coverage {
	struct extent extent;
	uint64_t sources;
	uint64_t incomplete_sources;
	/* Summaries have stood for all hours of these spans. */
	struct taken_spans summarized;
	/* These of their sources are counted in `sources`, though the catalog may not have them. */
	struct members members;
	uint64_t losses[LOSS_CAUSE_COUNT];
	struct caveat_note caveats[CAVEAT_COUNT];
	size_t gap_note_count;
	struct gap_note gap_notes[COVERAGE_MAX_GAP_NOTES];
	uint64_t other_gaps;
	struct gap_list gaps;
	struct loss_series loss_series;
	/* Finished caveats that are not in caveats.def. They are sent after those that are. */
	struct caveat_list further_caveats;
	/* The message to send. A caller may set those of its fields that coverage_send does not. */
	Kprof__Coverage message;
};

/* A coverage starts with this value. */
#define COVERAGE_EMPTY ((struct coverage){.extent = EXTENT_EMPTY, .message = KPROF__COVERAGE__INIT})

/* Adds to a caveat's count and widens its window. A count of zero changes nothing. */
void coverage_note(struct coverage *coverage, enum caveat caveat, uint64_t count,
		   struct window window);
/* Notes a caveat once, unless the window is empty. */
void coverage_note_window(struct coverage *coverage, enum caveat caveat, struct window window);
/*
 * Returns the time from which on records lie ahead and are worth a warning, or 0 if the window ends
 * in the past.
 */
uint64_t coverage_ahead_from_ns(const struct selection *selection);
/* Warns of records that lie ahead, given the window in which records of a selected source start. */
void coverage_note_ahead(struct coverage *coverage, const struct selection *selection,
			 struct window starts);
/* Adds the source's state, times and losses, but does not count it. */
void coverage_add_status(struct coverage *coverage, const Kprof__SourceStatus *status);
/*
 * Lists a gap and warns of it. It lasted for `window`, and `asked` is the window of the answer.
 * Returns 0 or -ENOMEM.
 */
int coverage_note_gap(struct coverage *coverage, const struct gap *gap, struct window window,
		      const Kprof__Source *source, struct window asked);
/* Counts a source among those that the answer rests on, unless it is counted already. */
void coverage_count_source(struct coverage *coverage, struct known_source *source);
/*
 * Counts selected sources without reading them. It must come before coverage_count_source for any
 * of them. Returns 0 or -ENOMEM.
 */
int coverage_count_members(struct coverage *coverage, const struct members *members);
/* Adds the sources, losses and gaps of the catalog's selection. Its snapshot must be open. */
int coverage_scan(struct coverage *coverage, struct catalog *catalog);
/* Sends the coverage, which ends the answer. */
int coverage_send(struct coverage *coverage, struct replies *replies);
void coverage_release(struct coverage *coverage);
