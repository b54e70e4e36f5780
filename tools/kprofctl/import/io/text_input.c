/* Detects a text's encoding from its first bytes, and converts it to UTF-8 with iconv. */
#include "tools/kprofctl/import/io/text_input.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define WIDE_BYTES (32U << 10)

/* The first match counts. With no mark, the zeros around JSON's first character tell. */
static const struct encoding {
	const char *name;  /* It is NULL for UTF-8. */
	const char *start; /* A '?' matches any byte. */
	size_t start_bytes;
	bool is_mark;
} encodings[] = {
	{NULL, "\xef\xbb\xbf", 3, true},       {"UTF-32LE", "\xff\xfe\0\0", 4, true},
	{"UTF-32BE", "\0\0\xfe\xff", 4, true}, {"UTF-16LE", "\xff\xfe", 2, true},
	{"UTF-16BE", "\xfe\xff", 2, true},     {"UTF-16LE", "?\0?\0", 4, false},
	{"UTF-16BE", "\0?\0?", 4, false},      {NULL, "", 0, false},
};

struct text_input {
	struct input *input;
	struct failure *failure;
	const struct encoding *encoding;
	iconv_t converter;
	uint64_t offset; /* of wide[0] in the content */
	size_t wide_length;
	char wide[WIDE_BYTES];
};

static bool starts_as(const struct encoding *encoding, const uint8_t *bytes, size_t length)
{
	if (length < encoding->start_bytes)
		return false;
	for (size_t i = 0; i < encoding->start_bytes; i++) {
		uint8_t wanted = (uint8_t)encoding->start[i];
		if (wanted == '?' ? bytes[i] == 0 : bytes[i] != wanted)
			return false;
	}
	return true;
}

int text_input_open(struct input *input, struct failure *failure, struct text_input **out)
{
	size_t length;
	const uint8_t *bytes = input_peek(input, &length);
	const struct encoding *encoding = encodings;
	while (!starts_as(encoding, bytes, length))
		encoding++;

	uint8_t mark[INPUT_PEEK_BYTES];
	ssize_t skipped = input_read(input, mark, encoding->is_mark ? encoding->start_bytes : 0);
	if (skipped < 0)
		return (int)skipped;

	struct text_input *text = calloc(1, sizeof(*text));
	if (!text)
		return failure_set(failure, -ENOMEM, "out of memory");
	text->input = input;
	text->failure = failure;
	text->encoding = encoding;
	text->offset = (uint64_t)skipped;
	text->converter = encoding->name ? iconv_open("UTF-8", encoding->name) : NULL;
	if ((intptr_t)text->converter == -1) {
		int rc = failure_set(failure, -errno, "cannot convert from %s: %m", encoding->name);
		free(text);
		return rc;
	}
	*out = text;
	return 0;
}

static ssize_t convert(struct text_input *text, char *buffer, size_t capacity)
{
	ssize_t got = input_read(text->input, text->wide + text->wide_length,
				 WIDE_BYTES - text->wide_length);
	if (got < 0)
		return got;
	text->wide_length += (size_t)got;

	char *from = text->wide;
	size_t room = capacity;
	iconv(text->converter, &from, &text->wide_length, &buffer, &room);
	/* What stands before a fault is passed on first. The next call then makes no progress. */
	if (room == capacity && text->wide_length)
		return failure_set(text->failure, -EILSEQ,
				   "%s at byte %" PRIu64 ": not a whole %s character",
				   errno == EINVAL ? "cut off" : "damaged", text->offset,
				   text->encoding->name);
	text->offset += (uint64_t)(from - text->wide);
	memmove(text->wide, from, text->wide_length);
	return (ssize_t)(capacity - room);
}

ssize_t text_input_read(struct text_input *text, uint8_t *buffer, size_t capacity)
{
	if (text->encoding->name)
		return convert(text, (char *)buffer, capacity);
	return input_read(text->input, buffer, capacity);
}

void text_input_free(struct text_input *text)
{
	if (text && text->encoding->name)
		iconv_close(text->converter);
	free(text);
}
