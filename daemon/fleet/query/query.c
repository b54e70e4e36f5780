/*
 * The query command, for the fleet. ClickHouse groups and merges; each of its rows then passes
 * through groups.h as one rollup, and so is described and sent as a node's would be.
 *
 * Most of ClickHouse's time would go into the texts that say whose a rollup is. So where a job's
 * groups are about its single processes, rows are grouped by two numbers in place of those keys:
 * the source and the GPU, which together are the row's "owner". A second statement then reads each
 * owner's keys, from the rows of as few kernels as will do.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/query/coverage_scan.h"
#include "daemon/fleet/query/group_keys.h"
#include "daemon/fleet/query/job_rows.h"
#include "daemon/fleet/query/names.h"
#include "daemon/fleet/query/statistics.h"
#include "daemon/fleet/query/times.h"
#include "daemon/fleet/query/where.h"

#define NAMED_KEYS (GROUP_BIT(GROUP_KERNEL) | GROUP_BIT(GROUP_BASE))
#define PROCESS_KEYS (GROUP_BIT(GROUP_GPU) | GROUP_BIT(GROUP_RANK) | GROUP_BIT(GROUP_PID))
#define OWNER_KEYS                                                                             \
	(PROCESS_KEYS | GROUP_BIT(GROUP_JOB) | GROUP_BIT(GROUP_HOST) | GROUP_BIT(GROUP_USER) | \
	 GROUP_BIT(GROUP_NAMESPACE))

struct owner {
	/* The source, and the GPU or 0 if that is no key. */
	uint64_t key[2];
	/* The least key of the kernels that it has. Ranks that do the same work share it. */
	uint64_t kernel;
	bool is_read;
	struct row_keys keys;
	UT_hash_handle hh;
};

struct query {
	struct reading reading;
	struct groups groups;
	struct key_reader key_reader;
	/* These of the groups' keys come from the rows' owners. It may be none. */
	unsigned owner_keys;
	struct owner *owners;
};

static const Kprof__QueryRequest *request_of(const struct query *query)
{
	return query->groups.answer->request->query;
}

static void add_selected_rows(struct query *query, unsigned keys)
{
	struct reading *reading = &query->reading;
	job_rows_add_from(reading);
	group_keys_add_join(reading, keys);
	job_rows_add_where(reading);
	where_add_kinds(&reading->select.sql, &reading->answer->selection);
}

/* Selects the owner, and returns what to group by for it. */
static const char *select_owner(struct query *query)
{
	bool by_gpu = query->owner_keys & GROUP_BIT(GROUP_GPU);
	select_column(&query->reading.select, "source", SQL_NUMBER);
	if (by_gpu)
		select_column(&query->reading.select, "gpu", SQL_NUMBER);
	return by_gpu ? "source, gpu" : "source";
}

/* Finds the owner of a row, or adds it. */
static int take_owner(struct query *query, struct result *row, struct owner **owner)
{
	uint64_t key[2] = {result_number(row, "source")};
	if (query->owner_keys & GROUP_BIT(GROUP_GPU))
		key[1] = result_number(row, "gpu");
	HASH_FIND(hh, query->owners, key, sizeof(key), *owner);
	if (*owner)
		return 0;
	int rc = catalog_count_memory(&query->reading.answer->catalog, sizeof(**owner));
	struct owner *added = rc == 0 ? malloc(sizeof(*added)) : NULL;
	if (!added)
		return rc < 0 ? rc : -ENOMEM;
	*added = (struct owner){{key[0], key[1]}, UINT64_MAX, .keys = ROW_KEYS_NONE};
	HASH_ADD(hh, query->owners, key, sizeof(key), added);
	if (!HASH_ADDED(added)) {
		free(added);
		return -ENOMEM;
	}
	*owner = added;
	return 0;
}

static int take_keys_of_owner(void *context, struct result *row)
{
	struct query *query = context;
	struct owner *owner;
	int rc = take_owner(query, row, &owner);
	if (rc < 0)
		return rc;
	owner->is_read = true;
	return group_keys_take(&query->key_reader, row, query->owner_keys, &owner->keys);
}

static int compare_kernels(const struct owner *a, const struct owner *b)
{
	return (a->kernel > b->kernel) - (a->kernel < b->kernel);
}

static int read_owners(struct query *query)
{
	struct reading *reading = &query->reading;
	struct buffer kernels = {0};
	const struct owner *previous = NULL;
	HASH_SORT(query->owners, compare_kernels);
	for (const struct owner *owner = query->owners; owner; owner = owner->hh.next) {
		if (owner->is_read || (previous && previous->kernel == owner->kernel))
			continue;
		row_add_number(&kernels, owner->kernel);
		previous = owner;
	}
	int rc = kernels.failed ? -ENOMEM : 0;
	for (struct cursor rest = {kernels.data, kernels.length, false};
	     rc == 0 && rows_remain(&rest);) {
		select_column(&reading->select, "source", SQL_NUMBER);
		group_keys_select(reading, query->owner_keys);
		add_selected_rows(query, query->owner_keys);
		names_add_next(&reading->select.sql, &rest);
		group_keys_add_group_by(&reading->select.sql, "source", query->owner_keys);
		rc = reading_each_row(reading, take_keys_of_owner, query);
	}
	buffer_release(&kernels);
	return rc;
}

static int add_group(struct query *query, const struct row_keys *read, struct merged merged)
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
	int rc = statistics_to_rollup(merged, &rollup);
	if (rc == 0 && rollup.stats.count)
		rc = groups_add_rollup(&query->groups, &values, &rollup);
	rollup_release(&rollup);
	return rc;
}

static int take_group(struct query *query, struct result *row)
{
	struct reading *reading = &query->reading;
	struct owner *owner = NULL;
	int rc = query->owner_keys ? take_owner(query, row, &owner) : 0;
	if (rc < 0)
		return rc;
	if (owner && !owner->is_read)
		return failure_set(&reading->answer->failure, -ESTALE,
				   "the job's rows were replaced while they were read: try again");
	if (times_may_widen(reading))
		reading_note_window(reading, FLEET_CAVEAT_WIDENED, result_window(row, "widened"));
	struct merged merged = statistics_take(row, request_of(query));
	struct row_keys read = owner ? owner->keys : ROW_KEYS_NONE;
	rc = group_keys_take(&query->key_reader, row, query->groups.keys & ~query->owner_keys,
			     &read);
	return rc == 0 ? add_group(query, &read, merged) : rc;
}

/* Notes the row's owner, and its name unless that is known. */
static int note_references(struct query *query, struct result *row, struct buffer *unread_names)
{
	struct owner *owner = NULL;
	int rc = query->owner_keys ? take_owner(query, row, &owner) : 0;
	if (rc == 0 && owner)
		owner->kernel = MIN(owner->kernel, result_number(row, "least_kernel"));
	if (rc < 0 || !(query->groups.keys & NAMED_KEYS))
		return rc;
	struct row_keys read;
	rc = group_keys_take(&query->key_reader, row, query->groups.keys & NAMED_KEYS, &read);
	return rc == 0 ? names_want(&query->reading, read.kernel, unread_names) : rc;
}

/* Reading the names and the owners ends the life of the rows, so they then go on in a copy. */
static int read_references(struct query *query, struct result *rows, struct buffer *copy)
{
	struct buffer unread_names = {0};
	int rc = 0;
	for (struct result rest = *rows; rc == 0 && result_next(&rest);)
		rc = note_references(query, &rest, &unread_names);
	if (rc == 0 && (unread_names.length || query->owners)) {
		buffer_append(copy, rows->rest.data, rows->rest.remaining);
		rows->rest.data = copy->data;
		rc = copy->failed
			     ? -ENOMEM
			     : catalog_count_memory(&query->reading.answer->catalog, copy->length);
		if (rc == 0)
			rc = names_read(&query->reading, &unread_names) ?: read_owners(query);
	}
	buffer_release(&unread_names);
	return rc;
}

static void write_statement(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	unsigned keys = query->groups.keys & ~query->owner_keys;
	const char *owner = NULL;
	if (query->owner_keys) {
		owner = select_owner(query);
		select_value(&reading->select, "least_kernel", SQL_NUMBER, "min(kernel)");
	}
	statistics_select(&reading->select, request_of(query));
	if (times_may_widen(reading))
		times_select_widened(reading);
	group_keys_select(reading, keys);
	add_selected_rows(query, keys);
	where_add_classes(&reading->select.sql, &reading->answer->selection);
	if (kernels)
		names_add_next(&reading->select.sql, kernels);
	group_keys_add_group_by(&reading->select.sql, owner, keys);
}

/* Reads the groups of the next kernels of a list, or of all kernels if the list is NULL. */
static int read_groups(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	struct buffer copy = {0};
	struct result rows;
	write_statement(query, kernels);
	int rc = clickhouse_select(reading->server, &reading->select, &rows);
	if (rc == 0 && (query->groups.keys & NAMED_KEYS || query->owner_keys))
		rc = read_references(query, &rows, &copy);
	while (rc == 0 && result_next(&rows))
		rc = take_group(query, &rows);
	rc = clickhouse_check_rows(reading->server, &rows, rc);
	buffer_release(&copy);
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
	job_rows_add_from(reading);
	job_rows_add_where(reading);
	sql_add(&reading->select.sql,
		" AND kind = %d AND kernel GLOBAL IN (SELECT kernel FROM kprof.names"
		" WHERE kernel_id = %lu)",
		KPROF__KIND__KIND_RANGE,
		XXH3_64bits(ROLLUP_OTHER_RANGES, strlen(ROLLUP_OTHER_RANGES)));
	return reading_each_row(reading, take_other_ranges, reading->answer);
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

static int refuse_records(const struct groups *groups)
{
	for (int key = 0; key < GROUP_KEY_COUNT; key++)
		if (groups->keys & GROUP_BIT(key) && !group_key_is_in_fleet(key))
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
	bool with_coverage = !request_of(query)->no_coverage;
	int rc = with_coverage ? reading_begin(reading, answer, settings)
			       : reading_begin_without_nodes(reading, answer, settings);
	if (rc == 0)
		rc = times_plan(reading, query->groups.keys & GROUP_BIT(GROUP_MINUTE));
	if (rc == 0)
		rc = job_rows_plan(reading) ?: job_rows_choose_table(reading);
	if (reading->reads_copy && query->groups.keys & PROCESS_KEYS)
		query->owner_keys = query->groups.keys & OWNER_KEYS;
	if (rc == 0)
		rc = selection_uses(&answer->selection, FILTER_KERNEL) ? read_matching_groups(query)
								       : read_groups(query, NULL);
	if (rc == 0 && answer->selection.kinds & 1U << KPROF__KIND__KIND_RANGE)
		rc = look_for_other_ranges(reading);
	if (rc == 0 && with_coverage)
		rc = fleet_coverage_scan(reading);
	return reading_end(reading, rc == 0 ? times_confirm(reading) : rc);
}

int fleet_answer_query(struct answer *answer, const struct clickhouse_settings *settings)
{
	struct query query = {.key_reader.reading = &query.reading};
	int rc = groups_begin(&query.groups, answer);
	if (rc == 0)
		rc = refuse_records(&query.groups);
	if (rc == 0)
		rc = statistics_check(answer);
	if (rc == 0)
		rc = gather(&query, answer, settings);
	if (rc == 0)
		rc = groups_send(&query.groups);
	groups_release(&query.groups);
	key_reader_release(&query.key_reader);
	HASH_RELEASE(query.owners, free);
	return rc;
}
