/* Sorts, searches, unites and subtracts lists of intervals. */
#include "daemon/store/busy/intervals.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/vector.h"

#define ITEMS_AT_ONCE 8

int intervals_open(struct intervals *set, size_t count, struct interval_tail *tail)
{
	if (ARRAY_RESERVE(set->items, set->capacity, set->count + count) < 0)
		return -ENOMEM;
	struct window *next = set->items + set->count;
	*tail = (struct interval_tail){next, set->count ? next[-1] : WINDOW_NONE, set->unsettled};
	return 0;
}

int intervals_add(struct intervals *set, struct window window)
{
	struct interval_tail tail;
	if (window_is_empty(window))
		return 0;
	if (intervals_open(set, 1, &tail) < 0)
		return -ENOMEM;
	interval_tail_add(&tail, window);
	intervals_close(set, tail);
	return 0;
}

/* Merges only where neighbouring runs overlap, so records that are nearly in order cost little. */
static void merge_runs(struct window *items, size_t middle, size_t end, struct window *spare)
{
	size_t to = middle;
	while (to > 0 && items[to - 1].from_ns > items[middle].from_ns)
		to--;
	size_t moved = middle - to;
	memcpy(spare, items + to, moved * sizeof(*items));
	for (size_t left = 0, right = middle; left < moved;)
		if (right < end && items[right].from_ns < spare[left].from_ns)
			items[to++] = items[right++];
		else
			items[to++] = spare[left++];
}

int intervals_settle(struct intervals *set)
{
	if (!set->unsettled)
		return 0;
	struct window *items = set->items;
	size_t count = set->count;
	struct window *spare = reallocarray(NULL, count, sizeof(*spare));
	if (!spare)
		return -ENOMEM;
	for (size_t run = 1; run < count; run *= 2)
		for (size_t first = 0; first + run < count; first += 2 * run)
			if (items[first + run - 1].from_ns > items[first + run].from_ns)
				merge_runs(items + first, run, MIN(2 * run, count - first), spare);
	free(spare);

	size_t last = 0;
	for (size_t i = 1; i < count; i++) {
		if (items[i].from_ns > items[last].until_ns)
			items[++last] = items[i];
		else
			items[last].until_ns = MAX(items[last].until_ns, items[i].until_ns);
	}
	set->count = last + 1;
	set->unsettled = false;
	return 0;
}

void intervals_release(struct intervals *set)
{
	free(set->items);
	*set = (struct intervals){0};
}

size_t intervals_find(const struct intervals *set, uint64_t time_ns)
{
	assert(!set->unsettled);
	size_t low = 0;
	for (size_t high = set->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (set->items[middle].until_ns > time_ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool intervals_touch(const struct intervals *set, struct window window)
{
	size_t first = intervals_find(set, window.from_ns);
	return first < set->count && !window_is_empty(window_overlap(set->items[first], window));
}

struct window intervals_hull(const struct intervals *set, struct window within)
{
	if (!intervals_touch(set, within))
		return WINDOW_NONE;
	size_t first = intervals_find(set, within.from_ns);
	size_t last = intervals_find(set, within.until_ns);
	if (last == set->count || set->items[last].from_ns >= within.until_ns)
		last--;
	return window_overlap(
		within, (struct window){set->items[first].from_ns, set->items[last].until_ns});
}

static VECTORIZED uint64_t total_length_ns(const struct window *items, size_t first, size_t end)
{
	uint64_t length_ns = 0;
	for (size_t i = first; i < end; i++)
		length_ns += items[i].until_ns - items[i].from_ns;
	return length_ns;
}

uint64_t intervals_length_ns(const struct intervals *set, struct window within)
{
	if (!intervals_touch(set, within))
		return 0;
	/* Only the first and the last can reach out of the window. */
	size_t first = intervals_find(set, within.from_ns);
	size_t last = intervals_find(set, within.until_ns);
	uint64_t length_ns = window_length_ns(window_overlap(set->items[first], within));
	length_ns += total_length_ns(set->items, first + 1, last);
	if (last > first && last < set->count)
		length_ns += window_length_ns(window_overlap(set->items[last], within));
	return length_ns;
}

/* Appends the list's items from *next on that start by last_ns, and moves *next past them. */
static void append_run(const struct intervals *list, size_t *next, uint64_t last_ns,
		       struct intervals *out)
{
	const struct window *items = list->items;
	size_t first = *next;
	if (out->count) {
		uint64_t until_ns = out->items[out->count - 1].until_ns;
		for (; first < list->count && items[first].from_ns <= until_ns; first++)
			until_ns = MAX(until_ns, items[first].until_ns);
		out->items[out->count - 1].until_ns = until_ns;
	}
	/* The rest touch neither each other nor what is there already. */
	size_t end = first;
	struct window *to = out->items + out->count;
	for (; end + ITEMS_AT_ONCE <= list->count &&
	       items[end + ITEMS_AT_ONCE - 1].from_ns <= last_ns;
	     end += ITEMS_AT_ONCE, to += ITEMS_AT_ONCE)
		memcpy(to, &items[end], ITEMS_AT_ONCE * sizeof(*items));
	for (; end < list->count && items[end].from_ns <= last_ns; end++)
		*to++ = items[end];
	out->count += end - first;
	*next = end;
}

static uint64_t start_of(const struct intervals *list, size_t index)
{
	return index < list->count ? list->items[index].from_ns : UINT64_MAX;
}

int intervals_unite(const struct intervals *a, const struct intervals *b, struct intervals *out)
{
	out->count = 0;
	if (ARRAY_RESERVE(out->items, out->capacity, a->count + b->count) < 0)
		return -ENOMEM;
	for (size_t left = 0, right = 0; left < a->count || right < b->count;) {
		if (start_of(a, left) <= start_of(b, right))
			append_run(a, &left, start_of(b, right), out);
		else
			append_run(b, &right, start_of(a, left), out);
	}
	return 0;
}

int intervals_subtract(const struct intervals *set, const struct intervals *other,
		       struct window within, struct intervals *out)
{
	out->count = 0;
	size_t next = intervals_find(other, within.from_ns);
	int rc = 0;
	for (size_t i = intervals_find(set, within.from_ns);
	     rc == 0 && i < set->count && set->items[i].from_ns < within.until_ns; i++) {
		struct window rest = window_overlap(set->items[i], within);
		for (; rc == 0 && next < other->count; next++) {
			struct window taken = other->items[next];
			if (taken.from_ns >= rest.until_ns)
				break;
			rc = intervals_add(out, (struct window){rest.from_ns, taken.from_ns});
			rest.from_ns = MAX(rest.from_ns, taken.until_ns);
			if (taken.until_ns > rest.until_ns)
				break;
		}
		if (rc == 0)
			rc = intervals_add(out, rest);
	}
	return rc;
}

int intervals_cut_out(struct intervals *set, struct window window)
{
	if (!intervals_touch(set, window))
		return 0;
	if (ARRAY_RESERVE(set->items, set->capacity, set->count + 1) < 0)
		return -ENOMEM;
	size_t first = intervals_find(set, window.from_ns);
	size_t rest = intervals_find(set, window.until_ns);
	struct window before = {set->items[first].from_ns, window.from_ns};
	size_t to = first + !window_is_empty(before);
	memmove(&set->items[to], &set->items[rest], (set->count - rest) * sizeof(*set->items));
	set->count = to + set->count - rest;
	if (to > first)
		set->items[first] = before;
	if (to < set->count)
		set->items[to].from_ns = MAX(set->items[to].from_ns, window.until_ns);
	return 0;
}

void intervals_forget(struct intervals *set, uint64_t time_ns)
{
	size_t ended = intervals_find(set, time_ns);
	set->count -= ended;
	if (ended)
		memmove(set->items, set->items + ended, set->count * sizeof(*set->items));
}
