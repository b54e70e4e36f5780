/* Feeds repaired chunks to yajl, and maps its errors back to a line and column of the file. */
#include "tools/kprofctl/import/json/json_stream.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "tools/kprofctl/import/io/text_input.h"
#include "tools/kprofctl/import/json/json_repair.h"

#define CHUNK_BYTES (64U << 10)
/* yajl holds a whole string or number in memory. The longest name fits, however it is escaped. */
#define VALUE_MAX_MIB 8U
#define EVENT_LOOKAHEAD_BYTES 1024U
#define AFTER_END "more text follows its end"

struct position {
	uint64_t lines;
	uint64_t columns; /* bytes since the last line feed */
};

struct json_stream {
	const struct json_handler *handler;
	yajl_callbacks callbacks;
	yajl_handle parser;
	bool ended; /* the input, though not yet `text` */
	bool value_too_long;
	bool has_content;
	/* The likely cause of a syntax fault, where yajl's own words would not help. */
	const char *diagnosis;
	struct json_repair repair;
	struct position position; /* of text[0] */
	size_t length;
	uint8_t text[CHUNK_BYTES];
	uint8_t repaired[CHUNK_BYTES * JSON_REPAIR_GROWTH];
};

/* yajl checks no allocation, so there is no error that could be returned to it. */
static void *watched_realloc(void *context, void *memory, size_t bytes)
{
	struct json_stream *stream = context;
	stream->value_too_long |= bytes > VALUE_MAX_MIB << 20;
	memory = realloc(memory, bytes);
	if (!memory) {
		fputs("kprofctl: out of memory\n", stderr);
		exit(EXIT_FAILURE);
	}
	return memory;
}

static void *watched_malloc(void *context, size_t bytes)
{
	return watched_realloc(context, NULL, bytes);
}

static void watched_free(void *context, void *memory)
{
	(void)context;
	free(memory);
}

static void advance(struct position *position, const uint8_t *text, size_t length)
{
	/* A loop of fixed length, which compilers turn into vector code. */
	enum {
		STRIDE = 128
	};
	size_t at = 0;
	for (; at + STRIDE <= length; at += STRIDE) {
		uint8_t feeds = 0;
		for (size_t i = 0; i < STRIDE; i++)
			feeds += text[at + i] == '\n';
		position->lines += feeds;
	}
	for (; at < length; at++)
		position->lines += text[at] == '\n';
	const uint8_t *feed = memrchr(text, '\n', length);
	position->columns =
		feed ? (uint64_t)(text + length - feed - 1) : position->columns + length;
}

static void discard(struct json_stream *stream, size_t bytes)
{
	advance(&stream->position, stream->text, bytes);
	stream->length -= bytes;
	memmove(stream->text, stream->text + bytes, stream->length);
}

static int set_fault(const struct json_stream *stream, struct json_fault *fault, int kind,
		     const char *cause)
{
	fault->kind = kind;
	snprintf(fault->place, sizeof(fault->place), "line %" PRIu64 ", column %" PRIu64,
		 stream->position.lines + 1, stream->position.columns + 1);
	snprintf(fault->cause, sizeof(fault->cause), "%s", cause);
	return -EBADMSG;
}

/* yajl's message, such as "lexical error: invalid char in json text.\n", without its frame. */
static int set_syntax_fault(const struct json_stream *stream, struct json_fault *fault)
{
	if (stream->diagnosis)
		return set_fault(stream, fault, JSON_FAULT_SYNTAX, stream->diagnosis);
	char *message = (char *)yajl_get_error(stream->parser, 0, NULL, 0);
	char *colon = strstr(message, ": ");
	char *cause = colon ? colon + 2 : message;
	size_t length = strlen(cause);
	while (length && strchr(".\n", cause[length - 1]))
		cause[--length] = 0;
	int rc = strstr(cause, "trailing garbage")
			 ? set_fault(stream, fault, JSON_FAULT_AFTER_END, AFTER_END)
			 : set_fault(stream, fault, JSON_FAULT_SYNTAX, cause);
	yajl_free_error(stream->parser, (unsigned char *)message);
	return rc;
}

/* `string_end` is past the quote that closed the last string of this chunk, or 0. */
static const char *diagnose(const struct json_stream *stream, size_t at, size_t string_end)
{
	const uint8_t *text = stream->text;
	size_t next = string_end;
	while (next < at && (text[next] == ' ' || text[next] == '"'))
		next++;
	if (string_end && next >= at && next < stream->length && !strchr(",:]}", text[string_end]))
		return "text follows a string's end: a quote inside a string has to be written "
		       "\\\"";

	/* It is what deleting the last events in an editor leaves. */
	bool closes = at < stream->length && (text[at] == ']' || text[at] == '}');
	while (at && isspace(text[at - 1]))
		at--;
	return closes && at && text[at - 1] == ',' ? "a comma stands before this bracket" : NULL;
}

/* yajl counts repaired bytes: repair the chunk again, piece by piece, to find the file's own. */
static void seek_to_fault(struct json_stream *stream, struct json_repair repair)
{
	size_t wanted = yajl_get_bytes_consumed(stream->parser);
	size_t at = 0;
	size_t string_end = 0;
	for (size_t repaired = 0; at < stream->length;) {
		size_t made;
		bool was_in_string = repair.in_string;
		size_t taken = json_repair_run(&repair, stream->text + at, 1, stream->length - at,
					       stream->repaired, &made);
		if (was_in_string && !repair.in_string)
			string_end = at + taken;
		repaired += made;
		if (repaired >= wanted)
			break;
		at += taken;
	}
	stream->diagnosis = diagnose(stream, at, string_end);
	discard(stream, at);
}

static int parse_chunk(struct json_stream *stream, size_t stop, struct json_fault *fault)
{
	struct json_repair before = stream->repair;
	size_t made;
	size_t taken = json_repair_run(&stream->repair, stream->text, stop, stream->length,
				       stream->repaired, &made);
	for (size_t i = 0; i < taken && !stream->has_content; i++)
		stream->has_content = !isspace(stream->text[i]);

	yajl_status status = yajl_parse(stream->parser, stream->repaired, made);
	if (status != yajl_status_ok) {
		seek_to_fault(stream, before);
		return status == yajl_status_error
			       ? set_syntax_fault(stream, fault)
			       : set_fault(stream, fault, JSON_FAULT_STOPPED, "");
	}
	discard(stream, taken);
	if (!stream->value_too_long)
		return 0;
	char cause[64];
	snprintf(cause, sizeof(cause), "a single value is longer than %u MiB", VALUE_MAX_MIB);
	return set_fault(stream, fault, JSON_FAULT_SYNTAX, cause);
}

static int finish(struct json_stream *stream, struct json_fault *fault)
{
	if (!stream->has_content)
		return set_fault(stream, fault, JSON_FAULT_EMPTY, "it is empty");
	yajl_status status = yajl_complete_parse(stream->parser);
	if (status == yajl_status_client_canceled)
		return set_fault(stream, fault, JSON_FAULT_STOPPED, "");
	if (status == yajl_status_error)
		return set_fault(stream, fault, JSON_FAULT_CUT_OFF, "the JSON has no end");
	/* yajl overlooks a string that begins after the end and never closes. */
	return stream->repair.in_string ? set_fault(stream, fault, JSON_FAULT_SYNTAX, AFTER_END)
					: 0;
}

/* The new parser reads `opening` unheard, as if the text had begun so. */
static void start_parser(struct json_stream *stream, const char *opening)
{
	if (stream->parser)
		yajl_free(stream->parser);
	yajl_alloc_funcs allocator = {watched_malloc, watched_realloc, watched_free, stream};
	stream->callbacks = (yajl_callbacks){0};
	stream->parser = yajl_alloc(&stream->callbacks, &allocator, stream->handler->context);
	yajl_config(stream->parser, yajl_dont_validate_strings, 1);
	yajl_parse(stream->parser, (const uint8_t *)opening, strlen(opening));
	stream->callbacks = *stream->handler->callbacks;
	stream->repair = (struct json_repair){0};
	stream->diagnosis = NULL;
}

/* Fills the buffer, or reads to the end. Returns 0 or a negative errno. */
static int fill(struct json_stream *stream, struct text_input *text)
{
	while (!stream->ended && stream->length < CHUNK_BYTES - JSON_REPAIR_LOOKAHEAD) {
		ssize_t got = text_input_read(text, stream->text + stream->length,
					      CHUNK_BYTES - stream->length);
		if (got < 0)
			return (int)got;
		stream->length += (size_t)got;
		stream->ended = got == 0;
	}
	return 0;
}

/* Returns the next `count` characters from `at` that are no white space, or as many as there are.
 */
static void peek_solid(const struct json_stream *stream, size_t at, char *out, size_t count)
{
	for (; count && at < stream->length; at++)
		if (!isspace(stream->text[at])) {
			*out++ = (char)stream->text[at];
			count--;
		}
	*out = 0;
}

/* Quotes cannot be trusted inside a bad event, so its end is told by what follows the brace. */
static bool is_end_of_event(const struct json_stream *stream, size_t at, bool bare)
{
	static const char *const sequels[] = {
		",{\"ph\":",    ",{\"name\":", ",{\"cat\":", ",{\"pid\":",
		",{\"tid\":",   ",{\"ts\":",   ",{\"dur\":", ",{\"args\":",
		",{\"cname\":", ",{\"id\":",   ",{\"bp\":",  ",{}]"};
	char next[12];
	peek_solid(stream, at + 1, next, sizeof(next) - 1);
	for (size_t i = 0; i < ARRAY_LENGTH(sequels); i++)
		if (strncmp(next, sequels[i], strlen(sequels[i])) == 0)
			return true;
	if (bare)
		return strcmp(next, "]") == 0 || strcmp(next, ",") == 0 || !*next;
	return strcmp(next, "]}") == 0 ||
	       (strncmp(next, "],\"", 3) == 0 && isalpha((uint8_t)next[3]));
}

/* Returns 1 when past the event, 0 if it has no end or holds zeros, or a negative errno. */
static int skip_event(struct json_stream *stream, struct text_input *text, bool bare)
{
	for (;;) {
		int rc = fill(stream, text);
		if (rc < 0)
			return rc;
		size_t stop = stream->length - (stream->ended ? 0 : EVENT_LOOKAHEAD_BYTES);
		for (size_t at = 0; at < stop; at++) {
			/* Zeros are lost blocks of a disk, which held any number of events. */
			if (!stream->text[at])
				return 0;
			if (stream->text[at] == '}' && is_end_of_event(stream, at, bare)) {
				discard(stream, at + 1);
				return 1;
			}
		}
		if (stream->ended)
			return 0;
		discard(stream, stop);
	}
}

/* Returns 0 if parsing can go on after the fault, which is then cleared. */
static int resume(struct json_stream *stream, struct text_input *text, struct json_fault *fault)
{
	if (fault->kind == JSON_FAULT_STOPPED || stream->value_too_long)
		return -EBADMSG;
	enum json_resume how = stream->handler->on_fault(stream->handler->context, fault);
	if (how == JSON_RESUME_NOT)
		return -EBADMSG;
	if (how == JSON_RESUME_AS_NEW_TEXT) {
		start_parser(stream, "");
	} else {
		bool bare = how == JSON_RESUME_IN_BARE_ARRAY;
		int rc = skip_event(stream, text, bare);
		if (rc < 0)
			fault->kind = JSON_FAULT_NONE;
		if (rc <= 0)
			return rc < 0 ? rc : -EBADMSG;
		start_parser(stream, bare ? "[{}" : "{\"\":[{}");
	}
	fault->kind = JSON_FAULT_NONE;
	return 0;
}

static int parse_all(struct json_stream *stream, struct text_input *text, struct json_fault *fault)
{
	while (!stream->ended || stream->length) {
		int rc = fill(stream, text);
		size_t held = stream->ended ? 0 : JSON_REPAIR_LOOKAHEAD;
		if (rc == 0 && stream->length > held &&
		    parse_chunk(stream, stream->length - held, fault) < 0)
			rc = resume(stream, text, fault);
		if (rc < 0)
			return rc;
	}
	return finish(stream, fault);
}

int json_stream_parse(struct input *input, const struct json_handler *handler,
		      struct json_fault *fault, struct failure *failure)
{
	fault->kind = JSON_FAULT_NONE;
	struct json_stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return failure_set(failure, -ENOMEM, "out of memory");
	stream->handler = handler;
	start_parser(stream, "");

	struct text_input *text = NULL;
	int rc = text_input_open(input, failure, &text);
	if (rc == 0)
		rc = parse_all(stream, text, fault);
	text_input_free(text);
	yajl_free(stream->parser);
	free(stream);
	return rc;
}
