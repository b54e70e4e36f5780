/* A caveat: what is noted of it while an answer is read, and the message that is made of that. */
#pragma once

#include "daemon/store/read/snapshot.h"
#include "proto/wire/caveat_list.h"

struct caveat_type {
	const char *code;
	/*
	 * In the sentence, {count}, {names}, {from} and {until} stand for what was noted. The
	 * message has as fields those numbers and times that its sentence uses; {names} brings the
	 * count.
	 */
	const char *text;
};

/* All zeros means that nothing was noted. */
struct caveat_note {
	uint64_t count;
	/* The hull of all windows that were noted. */
	struct window window;
	/* The text for {names}. It is borrowed, and must be set if the sentence has that. */
	const char *names;
};

/* Adds to the count, and widens the window. A count of zero changes nothing. */
void caveat_note_add(struct caveat_note *note, uint64_t count, struct window window);
/* Appends a sentence to `out`, with what was noted in place of its braces. */
void caveat_fill(struct buffer *out, const char *text, const struct caveat_note *note);
/*
 * Adds a caveat whose sentence is in `text`, and releases that. It gets the count and the times of
 * `note` that are known: a count of 0, a start of 0 and an end past LIMIT_TIME_NS are not.
 */
void caveat_add_written(struct caveat_list *list, const char *code, struct buffer *text,
			const struct caveat_note *note);
/* Adds a caveat of that type, unless nothing was noted. */
void caveat_add(struct caveat_list *list, const struct caveat_type *type,
		const struct caveat_note *note);
