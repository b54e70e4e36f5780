/* Reads the notes of what has expired. The snapshot must have begun. */
#pragma once

#include "daemon/store/format/summary.h"
#include "daemon/store/read/snapshot.h"

/* Returns the number under which a job's name is noted. */
uint64_t expired_job_key(const char *job);

/* Visits the times, among those that touch the window, of which a user has lost statistics. */
int snapshot_each_expired_time(struct snapshot *snapshot, struct window window,
			       int (*visit)(void *context, uint32_t uid, struct window window),
			       void *context);
/* Returns up to when a source has lost hours, or its job whole sources. Returns 0 if neither has.
 */
uint64_t snapshot_expired_until_ns(struct snapshot *snapshot, const struct stored_source *source);
/* Visits at least the sources that have lost hours. The file must have version 3 or later. */
int snapshot_each_partly_expired_source(struct snapshot *snapshot,
					int (*visit)(void *context, int64_t id), void *context);
/* Returns up to when the members' jobs have lost whole sources, or 0 if none has. */
uint64_t snapshot_jobs_expired_until_ns(struct snapshot *snapshot, const struct members *members);
