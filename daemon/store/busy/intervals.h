/*
 * A set of instants, held as a list of intervals. Functions that return an int give 0 or -ENOMEM.
 */
#pragma once

#include <errno.h>

#include "daemon/store/format/window.h"
#include "proto/util/array.h"

/*
 * A list is settled if its items are sorted and do not touch. Every function needs that, except for
 * adding, settling and releasing. All zeros is an empty list.
 */
struct intervals {
	struct window *items;
	size_t count;
	size_t capacity;
	bool unsettled;
};

/* The end of a list while windows are added to it. */
struct interval_tail {
	struct window *next;
	/* This is the last item, or else a window that nothing can join. */
	struct window last;
	bool unsettled;
};

/* Makes room for so many windows. Until intervals_close, the list is used only through *tail. */
int intervals_open(struct intervals *set, size_t count, struct interval_tail *tail);

static inline void intervals_close(struct intervals *set, struct interval_tail tail)
{
	set->count = (size_t)(tail.next - set->items);
	set->unsettled = tail.unsettled;
}

/* A window that starts before the last item leaves the list unsettled. */
static inline void interval_tail_add(struct interval_tail *tail, struct window window)
{
	if (window_is_empty(window))
		return;
	if (__builtin_expect(window.from_ns > tail->last.until_ns, 1)) {
		*tail->next++ = tail->last = window;
	} else if (window.from_ns < tail->last.from_ns) {
		tail->unsettled |= !window_is_empty(tail->last);
		*tail->next++ = tail->last = window;
	} else if (window.until_ns > tail->last.until_ns) {
		tail->next[-1].until_ns = tail->last.until_ns = window.until_ns;
	}
}

int intervals_add(struct intervals *set, struct window window);

/* Sorts the items, and joins those that touch. */
int intervals_settle(struct intervals *set);
void intervals_release(struct intervals *set);

/* Returns the index of the first interval that ends after time_ns, or the count. */
size_t intervals_find(const struct intervals *set, uint64_t time_ns);
/* Returns the window from its first to its last instant in `within`, which may be empty. */
struct window intervals_hull(const struct intervals *set, struct window within);
/* Returns whether any of its instants lies in the window. */
bool intervals_touch(const struct intervals *set, struct window window);
uint64_t intervals_length_ns(const struct intervals *set, struct window within);
/* Replaces the content of `out` with what `set` has in the window and `other` does not. */
int intervals_subtract(const struct intervals *set, const struct intervals *other,
		       struct window within, struct intervals *out);
/* Takes the instants of the window out of the list. */
int intervals_cut_out(struct intervals *set, struct window window);
/* Drops the intervals that have ended by time_ns. */
void intervals_forget(struct intervals *set, uint64_t time_ns);
/* Replaces the content of `out`, which must be a third list, with the union of `a` and `b`. */
int intervals_unite(const struct intervals *a, const struct intervals *b, struct intervals *out);
