/* Writes the SQL of each group key, and reads its value from a row of the result. */
#include "daemon/fleet/query/group_keys.h"

#include <errno.h>

#include "daemon/fleet/reading/times.h"
#include "daemon/fleet/reading/where.h"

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

/* Groups refer to a GPU, and through it to a source, for as long as they last. */
struct row_gpu {
	uint64_t key;
	struct known_device device;
	struct known_source source;
	Kprof__Source identity;
	UT_hash_handle hh;
};

static int add_gpu(struct key_reader *reader, uint64_t key, struct row_gpu **out)
{
	int rc = catalog_count_memory(&reader->reading->answer->catalog, sizeof(**out));
	struct row_gpu *gpu = rc == 0 ? malloc(sizeof(*gpu)) : NULL;
	if (!gpu)
		return rc < 0 ? rc : -ENOMEM;
	*gpu = (struct row_gpu){
		.key = key,
		.device = {.canonical = &gpu->device, .source = &gpu->source},
		.source.stored.identity = &gpu->identity,
		.identity = KPROF__SOURCE__INIT,
	};
	HASH_ADD(hh, reader->gpus, key, sizeof(key), gpu);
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

static int take_gpu(struct key_reader *reader, struct result *row,
		    const struct known_device **device)
{
	uint64_t key = result_number(row, "gpu");
	Kprof__Device facts = KPROF__DEVICE__INIT;
	bool known = take_optional(row, "device", &facts.ordinal);
	facts.has_index = take_optional(row, "gpu_index", &facts.index);

	struct row_gpu *gpu;
	HASH_FIND(hh, reader->gpus, &key, sizeof(key), gpu);
	int rc = 0;
	if (known && !gpu) {
		rc = add_gpu(reader, key, &gpu);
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
			rc = reading_keep_text(reader->reading,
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

static int take_key(struct key_reader *reader, enum group_key key, struct result *row,
		    struct row_keys *read)
{
	struct reading *reading = reader->reading;
	switch (key) {
	case GROUP_KERNEL:
	case GROUP_BASE:
		read->kernel = result_number(row, key_sql[key].name);
		return 0;
	case GROUP_CLASS:
		return reading_keep_text(reading, result_items(row, "class", SQL_TEXT),
					 &read->class_name);
	case GROUP_GPU:
		return take_gpu(reader, row, &read->values.device);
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

static void add_job_columns(struct buffer *sql)
{
	for (size_t i = 0; i < ARRAY_LENGTH(job_columns); i++) {
		sql_add(sql, ", ");
		where_add_label_value(sql, job_columns[i].label);
		sql_add(sql, " AS %s", job_columns[i].name);
	}
}

/* A join works for the rows of every release, where a new column would be empty in older ones. */
static void add_job_labels(struct reading *reading)
{
	struct buffer *sql = &reading->select.sql;
	sql_add(sql, " GLOBAL ANY LEFT JOIN (SELECT source");
	add_job_columns(sql);
	sql_add(sql, " FROM kprof.sources WHERE era >= %lu AND (0", reading->job_era);
	for (size_t i = 0; i < ARRAY_LENGTH(job_columns); i++)
		sql_add(sql, " OR notEmpty(%s)", job_columns[i].name);
	sql_add(sql, ")");
	where_add_sources(sql, &reading->answer->selection);
	sql_add(sql, ") AS jobs USING source");
}

bool group_key_is_in_fleet(enum group_key key)
{
	return key_sql[key].grouped != NULL;
}

void group_keys_select(struct reading *reading, unsigned keys)
{
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		if (!(keys & GROUP_BIT(key)))
			continue;
		const struct key_sql *column = &key_sql[key];
		select_value(&reading->select, column->name, column->type, "%s",
			     column->shown ? column->shown : column->grouped);
		if (key == GROUP_GPU)
			select_gpu_facts(&reading->select);
		if (key == GROUP_MINUTE)
			times_select_hull(reading, "without_minutes", "hourly = 1");
	}
	for (size_t i = 0; keys & GROUP_BIT(GROUP_JOB) && i < ARRAY_LENGTH(job_columns); i++)
		select_value(&reading->select, job_columns[i].name, SQL_TEXT, "ifNull(%s, '')",
			     job_columns[i].name);
}

void group_keys_select_of_sources(struct reading *reading)
{
	struct buffer *sql = &reading->select.sql;
	group_keys_select(reading, GROUPS_OF_SOURCES);
	/* All versions of a source agree in these, so FINAL is not needed. */
	sql_add(sql, " FROM (SELECT source, uid, host, job, rank, pid");
	add_job_columns(sql);
	sql_add(sql, " FROM kprof.sources WHERE era >= %lu", reading->job_era);
	where_add_sources(sql, &reading->answer->selection);
	sql_add(sql, ")");
}

void group_keys_add_join(struct reading *reading, unsigned keys)
{
	if (keys & (GROUP_BIT(GROUP_JOB) | GROUP_BIT(GROUP_NAMESPACE)))
		add_job_labels(reading);
}

void group_keys_add_group_by(struct buffer *sql, const char *first, unsigned keys)
{
	const char *joint = " GROUP BY ";
	if (first) {
		sql_add(sql, "%s%s", joint, first);
		joint = ", ";
	}
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		if (keys & GROUP_BIT(key)) {
			sql_add(sql, "%s%s", joint, key_sql[key].grouped);
			joint = ", ";
		}
	}
	for (size_t i = 0; keys & GROUP_BIT(GROUP_JOB) && i < ARRAY_LENGTH(job_columns); i++)
		sql_add(sql, ", ifNull(%s, '')", job_columns[i].name);
}

int group_keys_take(struct key_reader *reader, struct result *row, unsigned keys,
		    struct row_keys *read)
{
	int rc = 0;
	for (unsigned rest = keys; rc == 0 && rest; rest &= rest - 1)
		rc = take_key(reader, __builtin_ctz(rest), row, read);
	return rc == 0 && row->rest.failed ? -EBADMSG : rc;
}

void key_reader_release(struct key_reader *reader)
{
	HASH_RELEASE(reader->gpus, free);
}
