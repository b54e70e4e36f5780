/* A set of instants, held as intervals. All zeros is an empty one. */
#pragma once

#include <errno.h>

#include "daemon/store/format/window.h"
#include "proto/util/array.h"

/* Once it is settled, the items are in order and do not touch. Only adding needs no settling. */
struct intervals {
	struct window *items;
	size_t count;
	size_t capacity;
	bool unsettled;
};

static inline int intervals_add(struct intervals *set, struct window window)
{
	if (window_is_empty(window))
		return 0;
	if (set->count) {
		struct window *last = &set->items[set->count - 1];
		if (window.from_ns < last->from_ns) {
			set->unsettled = true;
		} else if (window.from_ns <= last->until_ns) {
			if (window.until_ns > last->until_ns)
				last->until_ns = window.until_ns;
			return 0;
		}
	}
	if (ARRAY_RESERVE(set->items, set->capacity, set->count + 1) < 0)
		return -ENOMEM;
	set->items[set->count++] = window;
	return 0;
}

int intervals_settle(struct intervals *set);
void intervals_release(struct intervals *set);

/* The index of the first interval that ends after time_ns, or the count. */
size_t intervals_find(const struct intervals *set, uint64_t time_ns);
/* From the first to the last of its instants that lie in the window. Empty if there are none. */
struct window intervals_hull(const struct intervals *set, struct window within);
bool intervals_touch(const struct intervals *set, struct window window);
uint64_t intervals_length_ns(const struct intervals *set, struct window within);
/* Replaces the content of `out` with what `set` has in the window and `other` does not. */
int intervals_subtract(const struct intervals *set, const struct intervals *other,
		       struct window within, struct intervals *out);
/* Drops the intervals that have ended by then. */
void intervals_forget(struct intervals *set, uint64_t time_ns);
/* Replaces the content of `out`, which is neither of the two. */
int intervals_unite(const struct intervals *a, const struct intervals *b, struct intervals *out);
