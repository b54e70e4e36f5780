/*
 * Prints messages on stderr, and defines the exit statuses. A function in kprofctl that "reports"
 * an error prints it and returns an exit status. Any other returns 0 or a negative errno.
 */
#pragma once

enum exit_status {
	STATUS_OK,
	STATUS_FAILED,
	STATUS_USAGE,
	/* The command worked, and found what one of its flags asked it to fail on. */
	STATUS_GATE,
	/* A shell adds the signal's number to this. */
	STATUS_SIGNALLED = 128,
	/* Nobody reads the output any more, as after `| head`. The command exits with 0. */
	STATUS_READER_LEFT = -1,
	/* Input ended the wait for an answer, in a session that has yields_to_input set. */
	STATUS_INTERRUPTED = -2,
	/* The daemon does not know the request, and the caller has another way to ask. */
	STATUS_UNKNOWN_REQUEST = -3,
	/* The request has no answer yet, since its session came from session_ahead. */
	STATUS_ASKED_AHEAD = -4,
	/* The request was refused for lack of room, which the command's early requests may take. */
	STATUS_CROWDED_OUT = -5,
};

/* Prints one line, "kprofctl: ...". Any text is safe to pass, since it is escaped here. */
__attribute__((format(printf, 1, 2))) void report_note(const char *format, ...);

struct buffer;

/* Sends messages to `notes` instead of stderr, until it is called with NULL. */
void report_divert(struct buffer *notes);

/* Each of these prints a message and has the matching exit status as its value. */
#define report_failure(...) (report_note(__VA_ARGS__), STATUS_FAILED)
#define report_usage(...) (report_note(__VA_ARGS__), STATUS_USAGE)
#define report_no_memory() report_failure("out of memory")
