/* The filters that commands share. Both kprofctl's flags and the daemon's checks come from here. */
#pragma once

enum filter_key {
	FILTER_KERNEL,
	FILTER_KIND,
	FILTER_CLASS,
	FILTER_SINCE,
	FILTER_UNTIL,
	FILTER_JOB,
	FILTER_RANK,
	FILTER_GPU,
	FILTER_HOST,
	FILTER_PID,
	FILTER_USER,
	FILTER_LABEL,
	FILTER_SPAN,
	FILTER_RANGE,
	FILTER_NAMESPACE,
	FILTER_EXACT_JOB,
	FILTER_KEY_COUNT
};

/* This says how a filter's value is written in a request. */
enum filter_type {
	FILTER_TYPE_TEXT,
	FILTER_TYPE_NUMBER, /* decimal, 32 bits */
	FILTER_TYPE_TIME,   /* decimal nanoseconds since the Unix epoch */
	FILTER_TYPE_USER,   /* a decimal uid */
	FILTER_TYPE_LABEL,  /* key=value */
};

enum filter_scope {
	/* The filter selects whole sources. Clear, status and orders take no other filters. */
	FILTER_SCOPE_SOURCE,
	FILTER_SCOPE_RECORD,
};

struct filter_definition {
	const char *name;
	enum filter_type type;
	enum filter_scope scope;
	/* Help shows this word in place of the value. */
	const char *placeholder;
	const char *help;
};

extern const struct filter_definition filter_definitions[FILTER_KEY_COUNT];

/* Returns the key of that name, or -ENOENT. */
int filter_find(const char *name);
