/* Reads the notes of what has expired. The snapshot must have begun. */
#pragma once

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
