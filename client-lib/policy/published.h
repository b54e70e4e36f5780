/* Asks the policy that the daemon has published beside its socket. It needs no daemon. */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/policy/file.h"

/* Returns the stamp of the published file, which is all zeros if there is none. */
struct file_stamp published_policy_stamp(const char *dir);

/*
 * Returns 1 if the policy in that folder of sockets leaves out this process, whose job and labels
 * are in `hello`. Returns 0 if it does not, or a negative errno if the file cannot be read.
 */
int published_policy_excludes(const char *dir, const Kprof__Hello *hello);

/* What a running process knows of the policy. Start it as zeros. */
struct policy_watch {
	bool excluded_by_file;
	/* The caller sets this as the daemon says. */
	bool excluded_by_daemon;

	uint64_t next_look_ns;
	/* The file's verdict is for this file, and for the source that began at this time. */
	struct file_stamp stamp;
	uint64_t began_ns;
};

/*
 * Looks at the file once a second, or `at_once`, and asks it if it or the source has changed. If
 * the file cannot be read, the last verdict stays.
 */
void policy_watch_read(struct policy_watch *watch, const char *dir, const Kprof__Hello *hello,
		       bool at_once, bool daemon_is_down);
