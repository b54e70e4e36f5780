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
	/* Nobody reads the output any more, as after `| head`. Ends a command, which exits with 0.
	 */
	STATUS_READER_LEFT = -1,
};

/* One line, "kprofctl: ...". Any text is safe to pass: it is escaped here. */
__attribute__((format(printf, 1, 2))) void report_note(const char *format, ...);

#define report_failure(...) (report_note(__VA_ARGS__), STATUS_FAILED)
#define report_usage(...) (report_note(__VA_ARGS__), STATUS_USAGE)
#define report_no_memory() report_failure("out of memory")
