/* The copy of the rollups that is sorted by job: making it, and knowing when it is complete. */
#pragma once

#include "daemon/fleet/client/clickhouse.h"

#define JOB_COPY_TABLE "rollups_by_job"
/* This is the value of its column job_key, in any table that has the column job. */
#define JOB_COPY_KEY_SQL "sipHash64(job)"

/* A server that has copied its own rows. A zeroed one has not. */
struct job_copy_replica {
	/* These are hashes of what the replicas of a shard have in common, and of its own name. */
	uint64_t shard;
	uint64_t name;
	/* Its shard has this many replicas, itself included. */
	uint64_t count;
};

/*
 * Returns 1 if the copy has the rows of all shards and replicas, 0 if it may not, or a negative
 * errno. Call clickhouse_connect first. `failure` must be the one which clickhouse_new was given.
 */
int job_copy_is_complete(struct clickhouse *server, struct failure *failure);

/*
 * Takes the copy out of use if rows may have passed it by. Call it after clickhouse_connect, and
 * before missing tables are made.
 */
int job_copy_reset_if_broken(struct clickhouse *server);
/*
 * Has the server copy each new row, and copies those that it has already. The tables must exist. It
 * goes on where an earlier call was interrupted, and sets *replica only on success.
 */
int job_copy_fill(struct clickhouse *server, struct job_copy_replica *replica);
/*
 * Puts the copy to use on the server of filled[index], if all of its replicas are among `filled`.
 * Returns 1 if the copy is then in use there, 0 if not, or a negative errno.
 */
int job_copy_publish(struct clickhouse *server, const struct job_copy_replica *filled, size_t count,
		     size_t index);
/* Erases this server's copies of rows that daemons of release 0.1.0 have cleared. */
int job_copy_erase_cleared(struct clickhouse *server);
