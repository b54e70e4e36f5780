/* Reads summaries. One that is stored is up to date. The snapshot must have begun. */
#pragma once

#include "daemon/store/format/summary.h"
#include "daemon/store/read/snapshot.h"

struct stored_summary {
	int64_t id;
	struct summary_head head;
	/* After snapshot_read_entries, this is for summary_entry_take. It points into `bytes`. */
	struct cursor entries;
	struct buffer bytes;
};

/* These are the summaries of one span: one for each user who has anything in it. */
struct span_summaries {
	struct window span;
	struct stored_summary *items;
	size_t count;
	size_t capacity;
};

/*
 * This returns 1 if it has taken the span, 0 to be offered the shorter spans within it, or a
 * negative errno. It borrows the summaries, and may read their entries.
 */
typedef int span_taker(void *context, struct span_summaries *summaries);
/*
 * Offers the spans that lie within the window, by their start and the longest first, but none
 * within one that was taken, or outside the focus. A span that is damaged, or for which `take`
 * returns -EBADMSG, counts as not taken.
 */
int snapshot_offer_spans(struct snapshot *snapshot, struct window window, span_taker *take,
			 void *context);
/* Reads a summary's entries. Returns -EBADMSG, which does not stick, if they are damaged. */
int snapshot_read_entries(struct snapshot *snapshot, struct stored_summary *summary);

/* The spans that were taken, in rising order. All zeros is an empty list. Free its items. */
struct taken_spans {
	struct window *items;
	size_t count;
	size_t capacity;
};

/* Appends a span. Returns 0 or -ENOMEM. */
int taken_spans_add(struct taken_spans *taken, struct window span);
/* Visits the hours of all sources that touch the window, except those in the spans. */
int snapshot_each_other_hour(struct snapshot *snapshot, struct window window,
			     const struct taken_spans *taken, period_visitor *visit, void *context);
