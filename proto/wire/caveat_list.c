/* Builds, copies and frees Caveat messages. */
#include "proto/wire/caveat_list.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/wire/gap_reasons.h"

static void free_caveat(Kprof__Caveat *caveat)
{
	free(caveat->code);
	free(caveat->text);
	free(caveat);
}

Kprof__Caveat *caveat_list_vadd(struct caveat_list *list, const char *code, const char *format,
				va_list arguments)
{
	Kprof__Caveat *caveat = malloc(sizeof(*caveat));
	if (!caveat) {
		list->failed = true;
		return NULL;
	}
	kprof__caveat__init(caveat);
	caveat->code = code ? strdup(code) : NULL;
	if (vasprintf(&caveat->text, format, arguments) < 0)
		caveat->text = NULL;
	if (!caveat->text || (code && !caveat->code) ||
	    ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0) {
		free_caveat(caveat);
		list->failed = true;
		return NULL;
	}
	list->items[list->count++] = caveat;
	return caveat;
}

Kprof__Caveat *caveat_list_add(struct caveat_list *list, const char *code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	Kprof__Caveat *caveat = caveat_list_vadd(list, code, format, arguments);
	va_end(arguments);
	return caveat;
}

void caveat_list_copy(struct caveat_list *list, const char *prefix, const Kprof__Caveat *caveat)
{
	Kprof__Caveat *copy = caveat_list_add(list, caveat->code, "%s%s", prefix, caveat->text);
	if (!copy)
		return;
	copy->has_count = caveat->has_count;
	copy->count = caveat->count;
	copy->has_from_ns = caveat->has_from_ns;
	copy->from_ns = caveat->from_ns;
	copy->has_to_ns = caveat->has_to_ns;
	copy->to_ns = caveat->to_ns;
}

static bool would_repeat(const struct caveat_list *list, const Kprof__Caveat *caveat)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i]->text, caveat->text) == 0)
			return true;
	return false;
}

void caveat_list_merge(struct caveat_list *list, const Kprof__Coverage *coverage)
{
	for (size_t i = 0; i < coverage->n_caveats; i++)
		if (!would_repeat(list, coverage->caveats[i]))
			caveat_list_copy(list, "", coverage->caveats[i]);
}

void caveat_list_attach(const struct caveat_list *list, Kprof__Coverage *coverage)
{
	coverage->caveats = list->items;
	coverage->n_caveats = list->count;
}

void caveat_list_release(struct caveat_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free_caveat(list->items[i]);
	free(list->items);
	*list = (struct caveat_list){0};
}

int caveats_from_warnings(Kprof__Coverage *coverage)
{
	if (coverage->n_caveats)
		return 0;
	struct caveat_list list = {0};
	for (size_t i = 0; i < coverage->n_warnings; i++) {
		const char *text = coverage->warnings[i];
		/* That release quotes a gap's reason, and this one says that records were lost. */
		bool merged_losses = strstr(text, GAP_REASON_MERGED_LOSSES);
		caveat_list_add(&list, merged_losses ? GAP_CODE_MERGED_LOSSES : NULL, "%s", text);
	}
	caveat_list_attach(&list, coverage);
	return list.failed ? -ENOMEM : 0;
}

bool caveats_contain(const Kprof__Coverage *coverage, const char *code)
{
	for (size_t i = 0; i < coverage->n_caveats; i++)
		if (strcmp(coverage->caveats[i]->code ?: "", code) == 0)
			return true;
	return false;
}
