/* Filters as people type them, turned into those of a request. */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/model/filters.h"

#define FILTER_BIT(key) (1U << (key))

/* Owns its filters. All zeros is an empty one. */
struct filter_list {
	Kprof__Filter **items;
	size_t count;
	size_t capacity;
};

/* Relative times count back from now_ns. Reports. */
int filter_list_add(struct filter_list *list, enum filter_key key, const char *text,
		    uint64_t now_ns);
/*
 * Adds those of a list such as "job=4812,since=2d", which is the value of `flag`. A comma that no
 * "key=" follows belongs to the value, as in a kernel's name. Reports.
 */
int filter_list_parse(struct filter_list *list, const char *flag, const char *text,
		      uint64_t now_ns);
/* Appends copies of those filters of `from` whose keys are not among the FILTER_BITs. Reports. */
int filter_list_copy(struct filter_list *list, const struct filter_list *from, unsigned left_out);
/* The last value given for that key, as a request spells it, or NULL. */
const char *filter_list_value(const struct filter_list *list, enum filter_key key);
void filter_list_release(struct filter_list *list);
