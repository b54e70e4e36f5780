/*
 * Messages on stderr, and exit statuses. A function in kprofctl that says it "reports" prints its
 * own error and returns an exit status; any other returns 0 or a negative errno.
 */
#pragma once

enum exit_status {
	STATUS_OK,
	STATUS_FAILED,
	STATUS_USAGE,
	STATUS_GATE,
	/* A shell adds the signal's number to this. */
	STATUS_SIGNALLED = 128,
	/* Nobody reads the output any more, as after `| head`. The command exits with 0. */
	STATUS_READER_LEFT = -1,
	/* Only from a session that yields to input. */
	STATUS_INTERRUPTED = -2,
};

/* One line, "kprofctl: ...". Any text is safe to pass: it is escaped here. */
__attribute__((format(printf, 1, 2))) void report_note(const char *format, ...);
/* Appends the notes to that buffer in place of stderr, until it is called with NULL. */
struct buffer;
void report_divert(struct buffer *notes);

#define report_failure(...) (report_note(__VA_ARGS__), STATUS_FAILED)
#define report_usage(...) (report_note(__VA_ARGS__), STATUS_USAGE)
#define report_no_memory() report_failure("out of memory")
