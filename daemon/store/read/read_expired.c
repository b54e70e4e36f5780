/* Reads the notes of what has expired, which retention/expired.c makes. */
#include "daemon/store/read/read_expired.h"

#include <sys/param.h>

#include "daemon/store/read/reading.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

uint64_t expired_job_key(const char *job)
{
	return XXH3_64bits(job, strlen(job));
}

int snapshot_each_expired_time(struct snapshot *snapshot, struct window window,
			       int (*visit)(void *context, uint32_t uid, struct window window),
			       void *context)
{
	const char *sql = snapshot_sql(snapshot, 2,
				       "SELECT uid, from_ns, until_ns FROM expired_times"
				       " WHERE until_ns > ? AND from_ns < ?",
				       SQL_NO_ROWS);
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), sql, DB_INT(window.from_ns),
				       DB_INT(window.until_ns));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc))
		rc = visit(context, (uint32_t)db_unsigned(query, 0),
			   (struct window){db_unsigned(query, 1), db_unsigned(query, 2)});
	return snapshot_result(snapshot, rc);
}

/* Version 1 notes only one time for the whole store, so a source's first hour is looked up. */
static uint64_t expired_in_version_1(struct snapshot *snapshot, const struct stored_source *source)
{
	uint64_t until_ns = snapshot->facts.expired_until_ns;
	if (!source->records || source->first_ns >= until_ns)
		return 0;
	bool kept = DB_VALUE(snapshot_db(snapshot),
			     "SELECT EXISTS (SELECT 1 FROM periods WHERE source = ?1 AND hourly = 1"
			     " AND start_ns = ?2 - ?2 % ?3) OR EXISTS (SELECT 1 FROM blocks"
			     " WHERE first_ns = ?2 AND +source = ?1)",
			     DB_INT(source->id), DB_INT(source->first_ns), DB_INT(HOUR_NS));
	return kept ? 0 : until_ns;
}

uint64_t snapshot_expired_until_ns(struct snapshot *snapshot, const struct stored_source *source)
{
	const char *job = source->identity->job;
	const char *sql = snapshot_sql(
		snapshot, 2,
		"SELECT max(expired_until_ns, coalesce((SELECT until_ns FROM expired_jobs AS j"
		" WHERE j.uid = s.uid AND job = ?2 AND last_source >= ?1), 0))"
		" FROM sources AS s WHERE id = ?1",
		SQL_NO_ROWS);
	uint64_t until_ns = (uint64_t)DB_VALUE(snapshot_db(snapshot), sql, DB_INT(source->id),
					       DB_OPTIONAL(job, job ? expired_job_key(job) : 0));
	uint64_t earlier_ns = expired_in_version_1(snapshot, source);
	return MAX(until_ns, earlier_ns);
}

int snapshot_each_partly_expired_source(struct snapshot *snapshot,
					int (*visit)(void *context, int64_t id), void *context)
{
	const char *sql = "SELECT id FROM sources INDEXED BY partly_expired_sources"
			  " WHERE expired_until_ns";
	if (snapshot->facts.expired_until_ns)
		sql = "SELECT id FROM sources WHERE expired_until_ns OR first_ns < ?";
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot), sql, DB_INT(snapshot->facts.expired_until_ns));
	return snapshot_visit_ids(snapshot, query, visit, context);
}

struct expired_job {
	uint64_t key;
	int64_t last_source;
	uint64_t until_ns;
};

static int by_key(const void *left, const void *right)
{
	const struct expired_job *a = left, *b = right;
	return (a->key > b->key) - (a->key < b->key);
}

uint64_t snapshot_jobs_expired_until_ns(struct snapshot *snapshot, const struct members *members)
{
	struct db *db = snapshot_db(snapshot);
	struct expired_job *jobs = NULL;
	size_t count = 0;
	size_t capacity = 0;
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT uid, job, last_source, until_ns FROM expired_jobs");
	while (db_row(db, query) && db_check(db, ARRAY_RESERVE(jobs, capacity, count + 1)) == 0)
		jobs[count++] = (struct expired_job){
			member_job_key((uint32_t)db_unsigned(query, 0), db_unsigned(query, 1)),
			sqlite3_column_int64(query, 2), db_unsigned(query, 3)};
	if (!jobs)
		return 0;
	qsort(jobs, count, sizeof(*jobs), by_key);
	uint64_t until_ns = 0;
	for (size_t i = 0; i < members->count; i++) {
		const struct expired_job wanted = {.key = members->items[i].job};
		const struct expired_job *job =
			bsearch(&wanted, jobs, count, sizeof(*jobs), by_key);
		if (job && job->last_source >= members->items[i].source)
			until_ns = MAX(until_ns, job->until_ns);
	}
	free(jobs);
	return until_ns;
}
