/* Streams one JSON text from an input, through json_repair.h, to yajl's callbacks. */
#pragma once

#include <yajl/yajl_parse.h>

#include "tools/kprofctl/import/io/input.h"

/* Says what is wrong with the text itself, and where. */
struct json_fault {
	enum {
		JSON_FAULT_NONE,
		JSON_FAULT_EMPTY,   /* nothing but white space */
		JSON_FAULT_CUT_OFF, /* valid, but it ends early */
		JSON_FAULT_SYNTAX,
		JSON_FAULT_AFTER_END, /* more follows a whole value */
		JSON_FAULT_STOPPED,   /* by a callback */
	} kind;
	char place[64]; /* "line 3, column 14" */
	char cause[160];
};

/* How to go on after a fault of the kind JSON_FAULT_SYNTAX or JSON_FAULT_AFTER_END. */
enum json_resume {
	JSON_RESUME_NOT,
	JSON_RESUME_AS_NEW_TEXT,
	/* The rest of a trace event is skipped. The callbacks get nothing of it, nor its end. */
	JSON_RESUME_IN_BARE_ARRAY,
	JSON_RESUME_IN_MEMBER_ARRAY, /* of the root object */
};

struct json_handler {
	const yajl_callbacks *callbacks;
	enum json_resume (*on_fault)(void *context, const struct json_fault *fault);
	void *context;
};

/*
 * Passes the whole text to the callbacks, whose strings may hold any bytes. After a failure either
 * `fault` says what is wrong with the text, or `failure` why it could not be read.
 */
int json_stream_parse(struct input *input, const struct json_handler *handler,
		      struct json_fault *fault, struct failure *failure);
