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

/* Adds windows. One that starts before the last item leaves the list unsettled. */
int intervals_add_all(struct intervals *set, const struct window *windows, size_t count);

static inline int intervals_add(struct intervals *set, struct window window)
{
	return window_is_empty(window) ? 0 : intervals_add_all(set, &window, 1);
}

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
/* Drops the intervals that have ended by time_ns. */
void intervals_forget(struct intervals *set, uint64_t time_ns);
/* Replaces the content of `out`, which must be a third list, with the union of `a` and `b`. */
int intervals_unite(const struct intervals *a, const struct intervals *b, struct intervals *out);
