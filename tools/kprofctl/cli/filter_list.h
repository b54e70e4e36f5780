/* Turns filters as people type them into the filters of a request. */
#pragma once

#include <stdbool.h>

#include "proto/control.pb-c.h"
#include "proto/model/filters.h"
#include "proto/model/kinds.h"
#include "proto/wire/caveat_list.h"
#include "proto/wire/job.h"

#define FILTER_BIT(key) (1U << (key))

/* The list owns its filters. A struct of all zeros is an empty list. */
struct filter_list {
	Kprof__Filter **items;
	size_t count;
	size_t capacity;
	/* A --since counts back from now, so the window ends now unless --until is given. */
	bool ends_now;
};

/*
 * Checks `text` and appends it as a filter. Relative times count back from `now_ns`. Reports any
 * error and returns an exit status.
 */
int filter_list_add(struct filter_list *list, enum filter_key key, const char *text,
		    uint64_t now_ns);

/*
 * Appends the filters of a list such as "job=4812,since=2d", which is the value of `flag`. A comma
 * that no "key=" follows belongs to the value, as in a kernel's name. Reports any error and returns
 * an exit status.
 */
int filter_list_parse(struct filter_list *list, const char *flag, const char *text,
		      uint64_t now_ns);

/*
 * Appends copies of the filters of `from`, except those whose FILTER_BIT is set in `left_out`.
 * Reports any error and returns an exit status.
 */
int filter_list_copy(struct filter_list *list, const struct filter_list *from, unsigned left_out);

/*
 * Narrows the list to one job of those that it selects, which must have a name. --job would not do:
 * it takes a whole array, and every namespace. A daemon of release 0.1.0 refuses these filters.
 * Reports any error and returns an exit status.
 */
int filter_list_add_job(struct filter_list *list, struct job job);

/* Appends copies of those filters of `from` that select whole sources, as filter_list_copy does. */
int filter_list_copy_sources(struct filter_list *list, const struct filter_list *from);

/*
 * Appends the filters that a request sent at `now_ns` has: those of `from`, and the end of a
 * relative window. Reports any error and returns an exit status.
 */
int filter_list_for_request(struct filter_list *list, const struct filter_list *from,
			    uint64_t now_ns);

/*
 * Returns the last value given for `key`, in the form that a request has, or NULL if there is none.
 * The list owns the text.
 */
const char *filter_list_value(const struct filter_list *list, enum filter_key key);
/* Returns the FILTER_BIT of each filter that the list has. */
unsigned filter_list_keys(const struct filter_list *list);
/*
 * Adds the caveat `filter_ignored` for each FILTER_BIT of `keys`. Its sentence starts with `why`,
 * such as "A step holds all of a GPU's work".
 */
void filter_keys_note_ignored(unsigned keys, const char *why, struct caveat_list *caveats);
/* Returns whether there is a --kind filter, and every one of them names this kind. */
bool filter_list_selects_only(const struct filter_list *list, Kprof__Kind kind);
void filter_list_release(struct filter_list *list);
