/* A growing list of the Caveat messages of one answer. All zeros is an empty list. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "proto/control.pb-c.h"

/* It owns its messages, which are allocated as unpacked ones are. */
struct caveat_list {
	Kprof__Caveat **items;
	size_t count;
	size_t capacity;
	/* Memory ran out, and a caveat is missing. One check after the last addition is enough. */
	bool failed;
};

/*
 * Adds a caveat whose sentence is formatted as by printf. Returns it, so that the caller can set
 * its count and times, or NULL if memory ran out. `code` is copied, and is NULL if it is not known.
 */
Kprof__Caveat *caveat_list_add(struct caveat_list *list, const char *code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Does what caveat_list_add does, with the arguments in a va_list. */
Kprof__Caveat *caveat_list_vadd(struct caveat_list *list, const char *code, const char *format,
				va_list arguments) __attribute__((format(printf, 3, 0)));
/* Adds a copy of a caveat, with `prefix` put before its sentence. */
void caveat_list_copy(struct caveat_list *list, const char *prefix, const Kprof__Caveat *caveat);
/* Adds copies of the coverage's caveats, but for those that would print the same line twice. */
void caveat_list_merge(struct caveat_list *list, const Kprof__Coverage *coverage);
/* Makes the list the coverage's caveats. An unpacked coverage then owns them; any other borrows. */
void caveat_list_attach(const struct caveat_list *list, Kprof__Coverage *coverage);
void caveat_list_release(struct caveat_list *list);

/* Returns whether the coverage has a caveat with this code. */
bool caveats_contain(const Kprof__Coverage *coverage, const char *code);

/*
 * Gives an unpacked coverage from release 0.1.0 a caveat for each of its warnings, so that no other
 * code needs to read those. It leaves a later release's as it is. Returns 0 or -ENOMEM.
 */
int caveats_from_warnings(Kprof__Coverage *coverage);
