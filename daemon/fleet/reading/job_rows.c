/* Finds the keys and the hours of the selected jobs, and writes the conditions that use them. */
#include "daemon/fleet/reading/job_rows.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/reading/times.h"
#include "daemon/fleet/reading/where.h"
#include "daemon/fleet/schema/job_copy.h"

/* Bounds a statement. A Slurm array has a job for each task, and more are read as all jobs are. */
#define MAX_JOBS 1024
/* The jobs' kernels have many rows if the window has so many hours of their sources. */
#define MANY_SOURCE_HOURS 2048
#define SPLIT_PIECES 4
/* ClickHouse limits a statement to 256 KiB, with all its pieces. */
#define SPLIT_MAX_BYTES (32U << 10)

static int take_job(void *context, struct result *row)
{
	struct reading *reading = context;
	struct window reach = window_overlap(result_window(row, "reach"), WINDOW_ALL);
	reading->job_reach =
		window_hull(reading->job_reach, window_is_empty(reach) ? WINDOW_ALL : reach);
	reading->job_sources += result_number(row, "sources");
	uint64_t era = result_number(row, "era");
	reading->job_era = reading->job_keys.length ? MIN(reading->job_era, era) : era;
	row_add_number(&reading->job_keys, result_number(row, "job_key"));
	return reading->job_keys.failed ? -ENOMEM : 0;
}

static int read_jobs(struct reading *reading)
{
	struct buffer *sql = &reading->select.sql;
	select_value(&reading->select, "job_key", SQL_NUMBER, JOB_COPY_KEY_SQL " AS job_key");
	select_value(&reading->select, "reach", SQL_PAIR,
		     "min(reach_from_ns), max(reach_until_ns)");
	select_value(&reading->select, "era", SQL_NUMBER, "min(era)");
	select_value(&reading->select, "sources", SQL_NUMBER, "count()");
	sql_add(sql, " FROM kprof.sources WHERE 1");
	where_add_jobs_of_sources(sql, &reading->answer->selection);
	sql_add(sql, " GROUP BY job_key LIMIT %d", MAX_JOBS + 1);
	reading->job_reach = WINDOW_NONE;
	/* The jobs' span bounds the search for losses, so a coverage needs it as it is now. */
	reading->select.may_share = !reading_needs_coverage(reading);
	return reading_each_row(reading, take_job, reading);
}

static bool names_jobs(const struct selection *selection)
{
	return selection_uses(selection, FILTER_JOB) || selection_uses(selection, FILTER_EXACT_JOB);
}

int job_rows_plan(struct reading *reading)
{
	if (!names_jobs(&reading->answer->selection))
		return 0;
	int rc = read_jobs(reading);
	if (reading->job_keys.length > MAX_JOBS * sizeof(uint64_t)) {
		buffer_release(&reading->job_keys);
		reading->job_era = 0;
	}
	return rc;
}

int job_rows_choose_table(struct reading *reading)
{
	/* When release 0.1.0 expires a partition, it leaves the copy's rows. */
	if (reading->job_keys.length == 0 || reading->job_reach.from_ns < reading->expired_until_ns)
		return 0;
	int rc = job_copy_is_complete(reading->server, &reading->answer->failure);
	reading->reads_copy = rc == 1;
	return rc < 0 ? rc : 0;
}

void job_rows_add_from(struct reading *reading)
{
	sql_add(&reading->select.sql, " FROM kprof.%s FINAL",
		reading->reads_copy ? JOB_COPY_TABLE : "rollups");
}

void job_rows_add_where(struct reading *reading)
{
	/* A cleared rollup is one with no records. */
	sql_add(&reading->select.sql, " WHERE records > 0 AND ");
	if (times_may_widen(reading))
		times_add_touching(reading);
	else
		times_add_planned(reading);
	job_rows_add_owners(reading);
}

void job_rows_add_owners(struct reading *reading)
{
	const struct selection *selection = &reading->answer->selection;
	struct buffer *sql = &reading->select.sql;
	if (!reading->reads_copy) {
		where_add_owners(sql, selection);
		return;
	}
	struct cursor keys = {reading->job_keys.data, reading->job_keys.length, false};
	for (const char *joint = " AND job_key IN ("; rows_remain(&keys); joint = ", ")
		sql_add(sql, "%s%lu", joint, row_take_number(&keys));
	sql_add(sql, ")");
	/* FINAL copies each value of each column that is named, and texts are the slowest. */
	where_add_of_sources(sql, selection, reading->job_era);
	where_add_gpus(sql, selection);
}

bool job_rows_are_many(const struct reading *reading)
{
	/* Copies, collectives and steps have only a few names each. */
	unsigned of_many_names =
		KIND_BIT(KPROF__KIND__KIND_KERNEL) | KIND_BIT(KPROF__KIND__KIND_RANGE);
	if (!reading->reads_copy || !(reading->answer->selection.kinds & of_many_names))
		return false;
	struct window read = window_overlap(reading->job_reach, reading->answer->selection.window);
	return reading->job_sources * (window_length_ns(read) / HOUR_NS + 1) >= MANY_SOURCE_HOURS;
}

void job_rows_split_by_kernel(struct reading *reading, size_t where_end)
{
	struct buffer whole = reading->select.sql, *sql = &reading->select.sql;
	/* Servers that have this setting spread FINAL over threads by themselves. */
	if (whole.failed || whole.length > SPLIT_MAX_BYTES || !job_rows_are_many(reading) ||
	    clickhouse_has(reading->server, "setting", "async_insert"))
		return;
	*sql = (struct buffer){0};
	/* A kernel's key is a hash, so equal ranges have about as many kernels. */
	uint64_t width = UINT64_MAX / SPLIT_PIECES + 1;
	for (uint64_t piece = 0; piece < SPLIT_PIECES; piece++) {
		sql_add(sql, "%s", piece ? " UNION ALL " : "");
		buffer_append(sql, whole.data, where_end);
		sql_add(sql, " AND kernel >= %lu AND kernel <= %lu", piece * width,
			piece * width + (width - 1));
		buffer_append(sql, whole.data + where_end, whole.length - where_end);
	}
	buffer_release(&whole);
}

void job_rows_add_table(struct reading *reading, const char *table)
{
	struct buffer *sql = &reading->select.sql;
	struct window reach = reading->job_reach;
	bool of_jobs = reading->job_keys.length > 0;
	/* PREWHERE spares FINAL the other jobs' rows. It is safe, since `source` is in the key. */
	sql_add(sql, " FROM kprof.%s FINAL %s 1", table, of_jobs ? "PREWHERE" : "WHERE");
	where_add_of_sources(sql, &reading->answer->selection, reading->job_era);
	/* A job that runs may have begun another hour since its sources were read. */
	if (of_jobs)
		sql_add(sql, " WHERE start_ns >= %lu AND start_ns < %lu",
			reach.from_ns - reach.from_ns % HOUR_NS, reach.until_ns + HOUR_NS);
}

void job_rows_add_sources(struct reading *reading)
{
	const struct selection *selection = &reading->answer->selection;
	struct buffer *sql = &reading->select.sql;
	sql_add(sql, " FROM kprof.sources FINAL");
	/* PREWHERE must keep all versions of a source, and one that was cleared names no job. */
	if (names_jobs(selection)) {
		sql_add(sql,
			" PREWHERE source GLOBAL IN (SELECT source FROM kprof.sources WHERE era >= %lu",
			reading->job_era);
		where_add_jobs_of_sources(sql, selection);
		sql_add(sql, ")");
	}
	sql_add(sql, " WHERE era >= %lu", reading->job_era);
	where_add_uncleared(sql);
	where_add_sources(sql, selection);
}
