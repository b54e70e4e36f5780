/*
 * The query command, for the fleet. ClickHouse groups and merges; each of its rows then passes
 * through groups.h as one rollup, and so is described and sent as a node's would be.
 */
#include <errno.h>

#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/query/coverage_scan.h"
#include "daemon/fleet/query/names.h"
#include "daemon/fleet/query/statistics.h"
#include "daemon/fleet/query/times.h"
#include "daemon/fleet/query/where.h"
#include "daemon/query/groups.h"

/* An hour's row has no minute, and gives VALUE_UNKNOWN. */
#define MINUTE_SQL "if(hourly = 0, start_ns, toUInt64(18446744073709551615))"
#define HOUR_SQL "toUInt64(intDiv(start_ns, 3600000000000))"

/*
 * What each key groups by, and the column that take_key reads: its name, its type and, if that is
 * not what is grouped by, its expression. A key with no row here needs single records.
 */
static const struct key_sql {
	const char *grouped;
	const char *name;
	enum sql_type type;
	const char *shown;
} key_sql[GROUP_KEY_COUNT] = {
	[GROUP_KERNEL] = {"kernel", "kernel", SQL_NUMBER, NULL},
	[GROUP_BASE] = {"base", "kernel_of_base", SQL_NUMBER, "any(kernel)"},
	[GROUP_CLASS] = {"class", "class", SQL_TEXT, NULL},
	[GROUP_GPU] = {"gpu", "gpu", SQL_NUMBER, NULL},
	[GROUP_JOB] = {"job", "job", SQL_TEXT, NULL},
	[GROUP_RANK] = {"rank", "rank", SQL_NUMBER, NULL},
	[GROUP_HOST] = {"host", "host", SQL_TEXT, NULL},
	[GROUP_PID] = {"pid", "pid", SQL_NUMBER, NULL},
	[GROUP_MINUTE] = {MINUTE_SQL, "minute", SQL_NUMBER, NULL},
	[GROUP_HOUR] = {HOUR_SQL, "hour", SQL_NUMBER, NULL},
	[GROUP_USER] = {"uid", "uid", SQL_NUMBER, NULL},
	[GROUP_NAMESPACE] = {"ifNull(pod_namespace, '')", "namespace", SQL_TEXT, NULL},
};

/* The rest of a job is in its sources' labels, which add_job_labels joins under these names. */
static const struct job_column {
	const char *name;
	const char *label;
} job_columns[] = {
	{"pod_namespace", JOB_LABEL_NAMESPACE},
	{"array_job", JOB_LABEL_ARRAY_JOB},
	{"array_task", JOB_LABEL_ARRAY_TASK},
};

#define NAMED_KEYS (GROUP_BIT(GROUP_KERNEL) | GROUP_BIT(GROUP_BASE))

/* Groups refer to a GPU, and through it to a source, for as long as they last. */
struct gpu {
	uint64_t key;
	struct known_device device;
	struct known_source source;
	Kprof__Source identity;
	UT_hash_handle hh;
};

struct query {
	struct reading reading;
	struct groups groups;
	struct gpu *gpus;
};

struct group_row {
	struct merged merged;
	uint64_t kernel;
	char *class_name;
	Kprof__Source identity;
	struct job job;
	struct group_values values;
};

static int add_gpu(struct query *query, uint64_t key, struct gpu **out)
{
	int rc = catalog_count_memory(&query->reading.answer->catalog, sizeof(**out));
	struct gpu *gpu = rc == 0 ? malloc(sizeof(*gpu)) : NULL;
	if (!gpu)
		return rc < 0 ? rc : -ENOMEM;
	*gpu = (struct gpu){
		.key = key,
		.device = {.canonical = &gpu->device, .source = &gpu->source},
		.source.stored.identity = &gpu->identity,
		.identity = KPROF__SOURCE__INIT,
	};
	HASH_ADD(hh, query->gpus, key, sizeof(key), gpu);
	if (!HASH_ADDED(gpu)) {
		free(gpu);
		return -ENOMEM;
	}
	*out = gpu;
	return 0;
}

/* Reads a number that may not be known, and returns whether it is. */
static bool take_optional(struct result *row, const char *name, uint32_t *value)
{
	uint64_t number = result_number(row, name);
	*value = (uint32_t)number;
	return number != VALUE_UNKNOWN;
}

static void select_gpu_facts(struct select *select)
{
	select_value(select, "device", SQL_NUMBER, "any(device)");
	select_value(select, "gpu_index", SQL_NUMBER, "any(gpu_index)");
	select_value(select, "gpu_uuid", SQL_TEXT, "any(gpu_uuid)");
	select_value(select, "gpu_name", SQL_TEXT, "any(gpu_name)");
	select_value(select, "gpu_host", SQL_TEXT, "any(host)");
	select_value(select, "gpu_job", SQL_TEXT, "any(job)");
}

static int take_gpu(struct query *query, struct result *row, const struct known_device **device)
{
	uint64_t key = result_number(row, "gpu");
	Kprof__Device facts = KPROF__DEVICE__INIT;
	bool known = take_optional(row, "device", &facts.ordinal);
	facts.has_index = take_optional(row, "gpu_index", &facts.index);

	struct gpu *gpu;
	HASH_FIND(hh, query->gpus, &key, sizeof(key), gpu);
	int rc = 0;
	if (known && !gpu) {
		rc = add_gpu(query, key, &gpu);
		if (rc < 0)
			return rc;
		gpu->device.facts = facts;
		const struct {
			const char *column;
			char **text;
		} texts[] = {
			{"gpu_uuid", &gpu->device.facts.uuid},
			{"gpu_name", &gpu->device.facts.name},
			{"gpu_host", &gpu->identity.host},
			{"gpu_job", &gpu->identity.job},
		};
		for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(texts); i++)
			rc = reading_keep_text(&query->reading,
					       result_items(row, texts[i].column, SQL_TEXT),
					       texts[i].text);
	}
	*device = gpu ? &gpu->device : NULL;
	return rc;
}

static int take_job(struct reading *reading, struct result *row, struct job *job)
{
	const char **texts[ARRAY_LENGTH(job_columns)] = {&job->namespace, &job->array_job,
							 &job->array_task};
	int rc =
		reading_keep_text(reading, result_items(row, "job", SQL_TEXT), (char **)&job->name);
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(job_columns); i++)
		rc = reading_keep_text(reading, result_items(row, job_columns[i].name, SQL_TEXT),
				       (char **)texts[i]);
	return rc;
}

static int take_key(struct query *query, enum group_key key, struct result *row,
		    struct group_row *read)
{
	struct reading *reading = &query->reading;
	switch (key) {
	case GROUP_KERNEL:
	case GROUP_BASE:
		read->kernel = result_number(row, key_sql[key].name);
		return 0;
	case GROUP_CLASS:
		return reading_keep_text(reading, result_items(row, "class", SQL_TEXT),
					 &read->class_name);
	case GROUP_GPU:
		return take_gpu(query, row, &read->values.device);
	case GROUP_JOB:
		return take_job(reading, row, &read->job);
	case GROUP_NAMESPACE:
		return reading_keep_text(reading, result_items(row, "namespace", SQL_TEXT),
					 (char **)&read->job.namespace);
	case GROUP_USER:
		read->identity.has_uid = take_optional(row, "uid", &read->identity.uid);
		return 0;
	case GROUP_RANK:
		read->identity.has_rank = take_optional(row, "rank", &read->identity.rank);
		return 0;
	case GROUP_HOST:
		return reading_keep_text(reading, result_items(row, "host", SQL_TEXT),
					 &read->identity.host);
	case GROUP_PID:
		read->identity.has_pid = take_optional(row, "pid", &read->identity.pid);
		return 0;
	case GROUP_MINUTE:
		read->values.minute_ns = result_number(row, "minute");
		coverage_note_window(&reading->answer->coverage, CAVEAT_MINUTES_GONE,
				     result_window(row, "without_minutes"));
		return 0;
	case GROUP_HOUR:
		read->values.hour_ns = result_number(row, "hour") * HOUR_NS;
		return 0;
	default:
		return -EINVAL;
	}
}

static bool wants_histograms(const struct query *query)
{
	return !query->groups.answer->request->query->no_histograms;
}

static int take_row(struct query *query, struct result *row, struct group_row *read)
{
	*read = (struct group_row){.merged = statistics_take(row, wants_histograms(query)),
				   .identity = KPROF__SOURCE__INIT};
	reading_note_window(&query->reading, FLEET_CAVEAT_WIDENED, result_window(row, "widened"));
	int rc = 0;
	for (int key = 0; rc == 0 && key < GROUP_KEY_COUNT; key++)
		if (query->groups.keys & GROUP_BIT(key))
			rc = take_key(query, key, row, read);
	return rc == 0 && row->rest.failed ? -EBADMSG : rc;
}

static int add_row(struct query *query, struct group_row *read)
{
	Kprof__Source identity = read->identity;
	struct job_labels labels;
	job_set_in_source(&identity, read->job, &labels);
	struct known_source source = {.stored.identity = &identity, .counted = true};
	struct known_name *name = names_find(&query->reading, read->kernel);
	/* Unless it is one kernel's, the row has the class that it was grouped by. */
	struct known_name some = {.kernel.class_name = read->class_name,
				  .base = name ? name->base : NULL};
	struct group_values values = read->values;
	values.source = &source;
	values.name = query->groups.keys & GROUP_BIT(GROUP_KERNEL) ? name : &some;
	struct rollup rollup;
	int rc = statistics_to_rollup(read->merged, &rollup);
	if (rc == 0 && rollup.stats.count)
		rc = groups_add_rollup(&query->groups, &values, &rollup);
	rollup_release(&rollup);
	return rc;
}

/* Reading the names ends the life of the rows, so they then go on in a copy. */
static int read_names_of(struct query *query, struct result *rows, struct buffer *copy)
{
	struct buffer unread = {0};
	struct group_row read;
	int rc = 0;
	for (struct result rest = *rows; rc == 0 && result_next(&rest);) {
		rc = take_row(query, &rest, &read);
		if (rc == 0)
			rc = names_want(&query->reading, read.kernel, &unread);
	}
	if (rc == 0 && unread.length) {
		buffer_append(copy, rows->rest.data, rows->rest.remaining);
		rows->rest.data = copy->data;
		rc = copy->failed
			     ? -ENOMEM
			     : catalog_count_memory(&query->reading.answer->catalog, copy->length);
		if (rc == 0)
			rc = names_read(&query->reading, &unread);
	}
	buffer_release(&unread);
	return rc;
}

/* A join works for the rows of every release, where a new column would be empty in older ones. */
static void add_job_labels(struct buffer *sql, const struct selection *selection)
{
	sql_add(sql, " GLOBAL ANY LEFT JOIN (SELECT source");
	for (size_t i = 0; i < ARRAY_LENGTH(job_columns); i++) {
		sql_add(sql, ", ");
		where_add_label_value(sql, job_columns[i].label);
		sql_add(sql, " AS %s", job_columns[i].name);
	}
	sql_add(sql, " FROM kprof.sources WHERE (0");
	for (size_t i = 0; i < ARRAY_LENGTH(job_columns); i++)
		sql_add(sql, " OR notEmpty(%s)", job_columns[i].name);
	sql_add(sql, ")");
	where_add_sources(sql, selection);
	sql_add(sql, ") AS jobs USING source");
}

static void add_rollups_of_selection(struct reading *reading, bool with_job_labels)
{
	sql_add(&reading->select.sql, " FROM kprof.rollups FINAL");
	if (with_job_labels)
		add_job_labels(&reading->select.sql, &reading->answer->selection);
	/* A cleared rollup is one with no records. */
	sql_add(&reading->select.sql, " WHERE records > 0 AND ");
	times_add_touching(reading);
	where_add_owners(&reading->select.sql, &reading->answer->selection);
}

static void write_statement(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	struct buffer *sql = &reading->select.sql;
	statistics_select(&reading->select, wants_histograms(query));
	times_select_widened(reading);
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		if (!(query->groups.keys & GROUP_BIT(key)))
			continue;
		const struct key_sql *column = &key_sql[key];
		select_value(&reading->select, column->name, column->type, "%s",
			     column->shown ? column->shown : column->grouped);
		if (key == GROUP_GPU)
			select_gpu_facts(&reading->select);
		if (key == GROUP_MINUTE)
			times_select_hull(reading, "without_minutes", "hourly = 1");
	}
	bool by_job = query->groups.keys & GROUP_BIT(GROUP_JOB);
	for (size_t i = 0; by_job && i < ARRAY_LENGTH(job_columns); i++)
		select_value(&reading->select, job_columns[i].name, SQL_TEXT, "ifNull(%s, '')",
			     job_columns[i].name);
	add_rollups_of_selection(reading,
				 by_job || query->groups.keys & GROUP_BIT(GROUP_NAMESPACE));
	where_add_kinds(sql, &reading->answer->selection);
	where_add_classes(sql, &reading->answer->selection);
	if (kernels)
		names_add_next(sql, kernels);
	const char *joint = " GROUP BY ";
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		if (query->groups.keys & GROUP_BIT(key)) {
			sql_add(sql, "%s%s", joint, key_sql[key].grouped);
			joint = ", ";
		}
	}
	for (size_t i = 0; by_job && i < ARRAY_LENGTH(job_columns); i++)
		sql_add(sql, ", ifNull(%s, '')", job_columns[i].name);
}

/* Reads the groups of the next kernels of a list, or of all kernels if the list is NULL. */
static int read_groups(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	struct buffer copy = {0};
	struct result rows;
	write_statement(query, kernels);
	int rc = clickhouse_select(reading->server, &reading->select, &rows);
	if (rc == 0 && query->groups.keys & NAMED_KEYS)
		rc = read_names_of(query, &rows, &copy);
	for (struct group_row read; rc == 0 && result_next(&rows);)
		rc = take_row(query, &rows, &read) ?: add_row(query, &read);
	rc = clickhouse_check_rows(reading->server, &rows, rc);
	buffer_release(&copy);
	return rc;
}

static int read_matching_groups(struct query *query)
{
	struct buffer keys = {0};
	int rc = names_match(&query->reading, &keys);
	for (struct cursor rest = {keys.data, keys.length, false}; rc == 0 && rows_remain(&rest);)
		rc = read_groups(query, &rest);
	buffer_release(&keys);
	return rc;
}

static int take_other_ranges(void *context, struct result *row)
{
	struct answer *answer = context;
	coverage_note(&answer->coverage, CAVEAT_OTHER_RANGES, result_number(row, "count"),
		      answer->selection.window);
	return 0;
}

/* Any range that is asked for may be hidden in them. */
static int look_for_other_ranges(struct reading *reading)
{
	select_value(&reading->select, "count", SQL_NUMBER, "count()");
	add_rollups_of_selection(reading, false);
	sql_add(&reading->select.sql,
		" AND kind = %d AND kernel GLOBAL IN (SELECT kernel FROM kprof.names"
		" WHERE kernel_id = %lu)",
		KPROF__KIND__KIND_RANGE,
		XXH3_64bits(ROLLUP_OTHER_RANGES, strlen(ROLLUP_OTHER_RANGES)));
	return reading_each_row(reading, take_other_ranges, reading->answer);
}

static int refuse_records(const struct groups *groups)
{
	for (int key = 0; key < GROUP_KEY_COUNT; key++)
		if (groups->keys & GROUP_BIT(key) && !key_sql[key].grouped)
			return reading_refuse(groups->answer, "--by ",
					      group_key_definitions[key].name);
	if (selection_uses(&groups->answer->selection, FILTER_RANGE))
		return reading_refuse(groups->answer, "--range", "");
	return groups->needs_records
		       ? reading_refuse(groups->answer, groups->exact ? "--exact" : "--span", "")
		       : 0;
}

static int gather(struct query *query, struct answer *answer,
		  const struct clickhouse_settings *settings)
{
	struct reading *reading = &query->reading;
	int rc = reading_begin(reading, answer, settings);
	if (rc == 0)
		rc = times_plan(reading, query->groups.keys & GROUP_BIT(GROUP_MINUTE));
	if (rc == 0)
		rc = selection_uses(&answer->selection, FILTER_KERNEL) ? read_matching_groups(query)
								       : read_groups(query, NULL);
	if (rc == 0 && answer->selection.kinds & 1U << KPROF__KIND__KIND_RANGE)
		rc = look_for_other_ranges(reading);
	if (rc == 0)
		rc = fleet_coverage_scan(reading);
	return reading_end(reading, rc == 0 ? times_confirm(reading) : rc);
}

int fleet_answer_query(struct answer *answer, const struct clickhouse_settings *settings)
{
	struct query query = {0};
	int rc = groups_begin(&query.groups, answer);
	if (rc == 0)
		rc = refuse_records(&query.groups);
	if (rc == 0)
		rc = gather(&query, answer, settings);
	if (rc == 0)
		rc = groups_send(&query.groups);
	groups_release(&query.groups);
	HASH_RELEASE(query.gpus, free);
	return rc;
}
