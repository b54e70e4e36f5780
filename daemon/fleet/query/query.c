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

/* Of an hour, it is VALUE_UNKNOWN. */
#define MINUTE_SQL "if(hourly = 0, start_ns, toUInt64(18446744073709551615))"
#define HOUR_SQL "toUInt64(intDiv(start_ns, 3600000000000))"

/* What a key groups by, and the columns that take_key reads, if they are not the same. */
static const struct key_sql {
	const char *grouped;
	const char *shown;
} key_sql[GROUP_KEY_COUNT] = {
	[GROUP_KERNEL] = {"kernel", NULL},
	[GROUP_BASE] = {"base", "any(kernel)"},
	[GROUP_CLASS] = {"class", NULL},
	[GROUP_GPU] = {"gpu", "gpu, any(device), any(gpu_index), any(gpu_uuid), any(gpu_name),"
			      " any(host), any(job)"},
	[GROUP_JOB] = {"job", NULL},
	[GROUP_RANK] = {"rank", NULL},
	[GROUP_HOST] = {"host", NULL},
	[GROUP_PID] = {"pid", NULL},
	[GROUP_MINUTE] = {MINUTE_SQL, NULL},
	[GROUP_HOUR] = {HOUR_SQL, NULL},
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

struct row {
	struct merged merged;
	uint64_t kernel;
	char *class_name;
	Kprof__Source identity;
	struct group_values traits;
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

/* Whether it is known. */
static bool take_optional(struct cursor *rows, uint32_t *value)
{
	uint64_t number = row_take_number(rows);
	*value = (uint32_t)number;
	return number != VALUE_UNKNOWN;
}

static int take_gpu(struct query *query, struct cursor *rows, const struct known_device **device)
{
	uint64_t key = row_take_number(rows);
	Kprof__Device facts = KPROF__DEVICE__INIT;
	bool known = take_optional(rows, &facts.ordinal);
	facts.has_index = take_optional(rows, &facts.index);
	struct cursor texts[4];
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		texts[i] = row_take_array(rows, 1);
	struct gpu *gpu;
	HASH_FIND(hh, query->gpus, &key, sizeof(key), gpu);
	int rc = 0;
	if (known && !gpu) {
		rc = add_gpu(query, key, &gpu);
		if (rc < 0)
			return rc;
		gpu->device.facts = facts;
		char **kept[] = {&gpu->device.facts.uuid, &gpu->device.facts.name,
				 &gpu->identity.host, &gpu->identity.job};
		for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(kept); i++)
			rc = reading_keep_text(&query->reading, texts[i], kept[i]);
	}
	*device = gpu ? &gpu->device : NULL;
	return rc;
}

static int take_key(struct query *query, enum group_key key, struct cursor *rows, struct row *row)
{
	struct reading *reading = &query->reading;
	switch (key) {
	case GROUP_KERNEL:
	case GROUP_BASE:
		row->kernel = row_take_number(rows);
		return 0;
	case GROUP_CLASS:
		return reading_keep_text(reading, row_take_array(rows, 1), &row->class_name);
	case GROUP_GPU:
		return take_gpu(query, rows, &row->traits.device);
	case GROUP_JOB:
		return reading_keep_text(reading, row_take_array(rows, 1), &row->identity.job);
	case GROUP_RANK:
		row->identity.has_rank = take_optional(rows, &row->identity.rank);
		return 0;
	case GROUP_HOST:
		return reading_keep_text(reading, row_take_array(rows, 1), &row->identity.host);
	case GROUP_PID:
		row->identity.has_pid = take_optional(rows, &row->identity.pid);
		return 0;
	case GROUP_MINUTE:
		row->traits.minute_ns = row_take_number(rows);
		times_note_hull(reading, rows, CAVEAT_MINUTES_GONE);
		return 0;
	case GROUP_HOUR:
		row->traits.hour_ns = row_take_number(rows) * HOUR_NS;
		return 0;
	default:
		return -EINVAL;
	}
}

static int take_row(struct query *query, struct cursor *rows, struct row *row)
{
	*row = (struct row){.merged = statistics_take(rows), .identity = KPROF__SOURCE__INIT};
	reading_note_window(&query->reading, FLEET_CAVEAT_WIDENED, row_take_window(rows));
	int rc = 0;
	for (int key = 0; rc == 0 && key < GROUP_KEY_COUNT; key++)
		if (query->groups.keys & GROUP_BIT(key))
			rc = take_key(query, key, rows, row);
	return rc == 0 && rows->failed ? -EBADMSG : rc;
}

static int add_row(struct query *query, struct row *row)
{
	struct known_source source = {.stored.identity = &row->identity, .counted = true};
	struct known_name *name = names_find(&query->reading, row->kernel);
	/* Unless it is one kernel's, the row has the class that it was grouped by. */
	struct known_name some = {.kernel.class_name = row->class_name,
				  .base = name ? name->base : NULL};
	struct group_values traits = row->traits;
	traits.source = &source;
	traits.name = query->groups.keys & GROUP_BIT(GROUP_KERNEL) ? name : &some;
	struct rollup rollup;
	int rc = statistics_to_rollup(row->merged, &rollup);
	if (rc == 0 && rollup.stats.count)
		rc = groups_add_rollup(&query->groups, &traits, &rollup);
	rollup_release(&rollup);
	return rc;
}

/* Reading the names ends the life of the rows, so they then go on in a copy. */
static int read_names_of(struct query *query, struct cursor *rows, struct buffer *copy)
{
	struct buffer unread = {0};
	struct row row;
	int rc = 0;
	for (struct cursor rest = *rows; rc == 0 && rows_remain(&rest);) {
		rc = take_row(query, &rest, &row);
		if (rc == 0)
			rc = names_want(&query->reading, row.kernel, &unread);
	}
	if (rc == 0 && unread.length) {
		buffer_append(copy, rows->data, rows->remaining);
		rows->data = copy->data;
		rc = copy->failed
			     ? -ENOMEM
			     : catalog_count_memory(&query->reading.answer->catalog, copy->length);
		if (rc == 0)
			rc = names_read(&query->reading, &unread);
	}
	buffer_release(&unread);
	return rc;
}

static void add_rollups_of_selection(struct reading *reading)
{
	/* A cleared rollup is one with no records. */
	sql_add(&reading->sql, " FROM kprof.rollups FINAL WHERE records > 0 AND ");
	times_add_touching(reading);
	where_add_owners(&reading->sql, &reading->answer->selection);
}

static void write_statement(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	struct buffer *sql = &reading->sql;
	sql_add(sql, "SELECT %s", statistics_columns);
	times_add_widened(reading);
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		if (!(query->groups.keys & GROUP_BIT(key)))
			continue;
		sql_add(sql, ", %s",
			key_sql[key].shown ? key_sql[key].shown : key_sql[key].grouped);
		if (key == GROUP_MINUTE)
			times_add_hull(reading, "hourly = 1");
	}
	add_rollups_of_selection(reading);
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
}

/* Of the next kernels of a list, or of all if that is NULL. */
static int read_groups(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	struct buffer copy = {0};
	struct cursor rows;
	write_statement(query, kernels);
	int rc = clickhouse_select(reading->server, &reading->sql, &rows);
	if (rc == 0 && query->groups.keys & NAMED_KEYS)
		rc = read_names_of(query, &rows, &copy);
	for (struct row row; rc == 0 && rows_remain(&rows);)
		rc = take_row(query, &rows, &row) ?: add_row(query, &row);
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

static int take_other_ranges(void *context, struct cursor *rows)
{
	struct answer *answer = context;
	coverage_note(&answer->coverage, CAVEAT_OTHER_RANGES, row_take_number(rows),
		      answer->selection.window);
	return 0;
}

/* Any range that is asked for may be hidden in them. */
static int look_for_other_ranges(struct reading *reading)
{
	sql_add(&reading->sql, "SELECT count()");
	add_rollups_of_selection(reading);
	sql_add(&reading->sql,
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
