/* Turns what was noted of a caveat into its sentence and its message. */
#include "daemon/query/answer/caveat.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/clock.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/limits.h"

void caveat_note_add(struct caveat_note *note, uint64_t count, struct window window)
{
	if (count == 0)
		return;
	if (note->count == 0 || window.from_ns < note->window.from_ns)
		note->window.from_ns = window.from_ns;
	if (window.until_ns > note->window.until_ns)
		note->window.until_ns = window.until_ns;
	note->count = stats_sum(note->count, count);
}

static void append_time(struct buffer *out, uint64_t time_ns)
{
	if (time_ns == 0 || time_ns > LIMIT_TIME_NS) {
		text_append(out, time_ns == 0 ? "the start" : "now");
		return;
	}
	char text[32] = "";
	time_t seconds = (time_t)(time_ns / SECOND_NS);
	struct tm parts;
	strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&seconds, &parts));
	text_append(out, text);
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

void caveat_fill(struct buffer *out, const char *text, const struct caveat_note *note)
{
	for (const char *brace; (brace = strchr(text, '{')); text = strchr(brace, '}') + 1) {
		buffer_append(out, text, (size_t)(brace - text));
		if (starts_with(brace, "{count}")) {
			char count[24];
			snprintf(count, sizeof(count), "%lu", note->count);
			text_append(out, count);
		} else if (starts_with(brace, "{names}")) {
			text_append(out, note->names);
		} else if (starts_with(brace, "{from}")) {
			append_time(out, note->window.from_ns);
		} else {
			assert(starts_with(brace, "{until}"));
			/* Rounding up keeps the whole window between the seconds that are shown. */
			append_time(out, note->window.until_ns + SECOND_NS - 1);
		}
	}
	text_append(out, text);
}

void caveat_add_written(struct caveat_list *list, const char *code, struct buffer *text,
			const struct caveat_note *note)
{
	char *valid = text->failed ? NULL : text_from_bytes(text->data, text->length);
	buffer_release(text);
	Kprof__Caveat *caveat = valid ? caveat_list_add(list, code, "%s", valid) : NULL;
	free(valid);
	if (!caveat) {
		list->failed = true;
		return;
	}
	caveat->has_count = note->count != 0;
	caveat->count = note->count;
	caveat->has_from_ns = note->window.from_ns != 0;
	caveat->from_ns = note->window.from_ns;
	caveat->has_to_ns = note->window.until_ns <= LIMIT_TIME_NS;
	caveat->to_ns = note->window.until_ns;
}

void caveat_add(struct caveat_list *list, const struct caveat_type *type,
		const struct caveat_note *note)
{
	if (note->count == 0)
		return;
	struct buffer text = {0};
	caveat_fill(&text, type->text, note);
	/* The rest of a note depends on how the store was read, and means nothing to a client. */
	struct caveat_note stated = {.window = {0, UINT64_MAX}};
	if (strstr(type->text, "{count}") || strstr(type->text, "{names}"))
		stated.count = note->count;
	if (strstr(type->text, "{from}"))
		stated.window.from_ns = note->window.from_ns;
	if (strstr(type->text, "{until}"))
		stated.window.until_ns = note->window.until_ns;
	caveat_add_written(list, type->code, &text, &stated);
}
