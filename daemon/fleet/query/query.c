/*
 * The query command, for the fleet. ClickHouse groups and merges; each of its rows then passes
 * through groups.h as one rollup, and so is described and sent as a node's would be.
 *
 * Most of ClickHouse's time would go into the texts that say whose a rollup is. So where a job's
 * groups are about its single processes, rows are grouped by two numbers in place of those keys:
 * the source and the GPU, which are the row's "owners". A source's keys are then read from the
 * table of sources, and a GPU's from the rollups of as few kernels as will do.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/query/coverage_scan.h"
#include "daemon/fleet/query/group_keys.h"
#include "daemon/fleet/query/names.h"
#include "daemon/fleet/query/statistics.h"
#include "daemon/fleet/reading/job_rows.h"
#include "daemon/fleet/reading/merged_hours.h"
#include "daemon/fleet/reading/times.h"
#include "daemon/fleet/reading/where.h"

#define NAMED_KEYS (GROUP_BIT(GROUP_KERNEL) | GROUP_BIT(GROUP_BASE))
#define PROCESS_KEYS (GROUP_BIT(GROUP_GPU) | GROUP_BIT(GROUP_RANK) | GROUP_BIT(GROUP_PID))

/* Whose a group is, in the form that groups.h takes. It points into itself. */
struct row_source {
	Kprof__Source identity;
	struct job_labels labels;
	struct known_source known;
};

/* A source or a GPU. */
struct owner {
	UT_hash_handle hh;
	uint64_t key;
	bool is_read;
	/* No other source has this one's rank, so no other row can belong to one of its groups. */
	bool is_alone;
	const struct known_device *device;
	/* This is the least key of a GPU's kernels. Ranks that do the same work share it. */
	uint64_t kernel;
	/* A source has these of its latest row, which are mostly those of its next. */
	struct owner *gpu;
	uint64_t packed_keys;
	struct row_source source;
};

struct query {
	struct reading reading;
	struct groups groups;
	struct key_reader key_reader;
	/* These of the groups' keys come from each kind of owner. It may be none. */
	unsigned source_keys;
	unsigned gpu_keys;
	/* These are hash tables. */
	struct owner *sources;
	struct owner *gpus;
	/* These hours are read without FINAL, unless a row shows that they must not be. */
	struct intervals merged;
	bool guessed_wrong;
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

/* Returns the keys that the statement on statistics groups by under their own names. */
static unsigned direct_keys(const struct query *query)
{
	return query->groups.keys & ~(query->source_keys | query->gpu_keys);
}

/* Selects the owners, and returns what to group by for them, or NULL. */
static const char *select_owners(struct query *query)
{
	struct select *select = &query->reading.select;
	if (query->source_keys)
		select_column(select, "source", SQL_NUMBER);
	if (!query->gpu_keys)
		return query->source_keys ? "source" : NULL;
	select_column(select, "gpu", SQL_NUMBER);
	if (!(query->groups.keys & GROUP_BIT(GROUP_KERNEL)))
		select_value(select, "kernel", SQL_NUMBER, "min(kernel)");
	return query->source_keys ? "source, gpu" : "gpu";
}

static struct owner *find_owner(struct owner *table, uint64_t key)
{
	struct owner *owner;
	HASH_FIND(hh, table, &key, sizeof(key), owner);
	return owner;
}

static int find_or_add_owner(struct query *query, struct owner **table, uint64_t key,
			     struct owner **out)
{
	*out = find_owner(*table, key);
	if (*out)
		return 0;
	int rc = CATALOG_ADD_ENTRY(&query->reading.answer->catalog, *table, key, &key, sizeof(key),
				   out);
	if (rc == 0) {
		(*out)->kernel = UINT64_MAX;
		(*out)->packed_keys = VALUE_UNKNOWN;
	}
	return rc;
}

/* Each is NULL if no key comes from it. */
struct row_owners {
	struct owner *source;
	struct owner *gpu;
};

static int take_owners(struct query *query, struct result *row, struct row_owners *owners)
{
	*owners = (struct row_owners){0};
	int rc = query->source_keys
			 ? find_or_add_owner(query, &query->sources, result_number(row, "source"),
					     &owners->source)
			 : 0;
	if (rc < 0 || !query->gpu_keys)
		return rc;
	struct owner *source = owners->source;
	uint64_t key = result_number(row, "gpu");
	if (source && source->gpu && source->gpu->key == key) {
		owners->gpu = source->gpu;
		return 0;
	}
	rc = find_or_add_owner(query, &query->gpus, key, &owners->gpu);
	if (source) {
		source->gpu = owners->gpu;
		source->packed_keys = VALUE_UNKNOWN;
	}
	return rc;
}

static void row_source_fill(struct row_source *source, const struct row_keys *read)
{
	source->identity = read->identity;
	job_set_in_source(&source->identity, read->job, &source->labels);
	source->known =
		(struct known_source){.stored.identity = &source->identity, .counted = true};
}

static int take_source(void *context, struct result *row)
{
	struct query *query = context;
	struct owner *owner = find_owner(query->sources, result_number(row, "source"));
	if (!owner || owner->is_read)
		return 0;
	struct row_keys read = ROW_KEYS_NONE;
	int rc = group_keys_take(&query->key_reader, row, query->source_keys, &read);
	row_source_fill(&owner->source, &read);
	owner->is_read = true;
	return rc;
}

static uint64_t rank_of(const struct owner *owner)
{
	const Kprof__Source *identity = &owner->source.identity;
	return owner->is_read && identity->has_rank ? identity->rank : VALUE_UNKNOWN;
}

static int compare_ranks(const struct owner *a, const struct owner *b)
{
	return (rank_of(a) > rank_of(b)) - (rank_of(a) < rank_of(b));
}

/* Two rows of one source are two groups, if they come from one statement and differ in a number. */
static void find_lone_sources(struct query *query)
{
	if (!query->groups.packs || direct_keys(query) & ~GROUPS_OF_WORK ||
	    selection_uses(&query->reading.answer->selection, FILTER_KERNEL))
		return;
	HASH_SORT(query->sources, compare_ranks);
	for (struct owner *owner = query->sources; owner; owner = owner->hh.next)
		owner->is_alone = (!owner->hh.prev || compare_ranks(owner->hh.prev, owner)) &&
				  (!owner->hh.next || compare_ranks(owner->hh.next, owner));
}

/* Returns the topic of the statements that describe the jobs' owners of one kind. */
static uint64_t topic_of(const struct query *query, enum group_key kind)
{
	const struct buffer *jobs = &query->reading.job_keys;
	return XXH3_64bits_withSeed(jobs->data, jobs->length, kind) | 1;
}

static int read_unread_sources(struct query *query, bool may_share)
{
	const struct owner *unread = query->sources;
	while (unread && unread->is_read)
		unread = unread->hh.next;
	if (!unread)
		return 0;
	struct reading *reading = &query->reading;
	reading->select.may_share = may_share;
	reading->select.topic = topic_of(query, GROUP_PID);
	select_column(&reading->select, "source", SQL_NUMBER);
	group_keys_select_of_sources(reading);
	int rc = reading_each_row(reading, take_source, query);
	find_lone_sources(query);
	return rc;
}

/* A source's keys never change, so those that any request about these jobs has read will do. */
static int read_sources(struct query *query)
{
	return read_unread_sources(query, true) ?: read_unread_sources(query, false);
}

static int take_gpu(void *context, struct result *row)
{
	struct query *query = context;
	struct owner *owner = find_owner(query->gpus, result_number(row, "gpu"));
	if (!owner)
		return 0;
	struct row_keys read = ROW_KEYS_NONE;
	int rc = group_keys_take(&query->key_reader, row, query->gpu_keys, &read);
	owner->device = read.values.device;
	owner->is_read = true;
	return rc;
}

static int compare_kernels(const struct owner *a, const struct owner *b)
{
	return (a->kernel > b->kernel) - (a->kernel < b->kernel);
}

static int read_unread_gpus(struct query *query, bool may_share)
{
	struct reading *reading = &query->reading;
	struct buffer kernels = {0};
	const struct owner *previous = NULL;
	HASH_SORT(query->gpus, compare_kernels);
	for (const struct owner *owner = query->gpus; owner; owner = owner->hh.next) {
		if (owner->is_read || (previous && previous->kernel == owner->kernel))
			continue;
		row_add_number(&kernels, owner->kernel);
		previous = owner;
	}
	int rc = kernels.failed ? -ENOMEM : 0;
	for (struct cursor rest = {kernels.data, kernels.length, false};
	     rc == 0 && rows_remain(&rest);) {
		reading->select.may_share = may_share;
		reading->select.topic = topic_of(query, GROUP_GPU);
		group_keys_select(reading, query->gpu_keys);
		add_selected_rows(query, query->gpu_keys);
		names_add_next(&reading->select.sql, &rest);
		group_keys_add_group_by(&reading->select.sql, NULL, query->gpu_keys);
		rc = reading_each_row(reading, take_gpu, query);
	}
	buffer_release(&kernels);
	return rc;
}

/* A GPU is described by any one of its rollups, so those that another request has read will do. */
static int read_gpus(struct query *query)
{
	return read_unread_gpus(query, true) ?: read_unread_gpus(query, false);
}

/* `alone` is the row's source if the row is all of its group, and otherwise NULL. */
static int add_group(struct query *query, const struct row_keys *read, struct merged *merged,
		     struct owner *alone)
{
	struct known_name *name = names_find(&query->reading, read->kernel);
	/* Unless it is one kernel's, the row has the class that it was grouped by. */
	struct known_name some = {.kernel.class_name = read->class_name,
				  .base = name ? name->base : NULL};
	struct group_values values = read->values;
	values.name = query->groups.keys & GROUP_BIT(GROUP_KERNEL) ? name : &some;
	if (alone && merged->plain.stats.count) {
		struct packed_metric metrics[STATS_MAX_METRICS];
		statistics_list_metrics(merged, metrics);
		return groups_add_whole_group(&query->groups, &values, &merged->plain, metrics,
					      &alone->packed_keys);
	}
	struct rollup rollup;
	int rc = statistics_to_rollup(*merged, &rollup);
	if (rc == 0 && rollup.stats.count)
		rc = groups_add_rollup(&query->groups, &values, &rollup);
	rollup_release(&rollup);
	return rc;
}

static int take_group(struct query *query, struct result *row)
{
	struct reading *reading = &query->reading;
	struct row_owners owners;
	int rc = take_owners(query, row, &owners);
	if (rc < 0)
		return rc;
	struct owner *source = owners.source, *gpu = owners.gpu;
	if ((source && !source->is_read) || (gpu && !gpu->is_read))
		return failure_set(&reading->answer->failure, -ESTALE,
				   "the job's rows were replaced while they were read: try again");
	if (times_may_widen(reading))
		reading_note_window(reading, FLEET_CAVEAT_WIDENED, result_window(row, "widened"));
	struct row_keys read = ROW_KEYS_NONE;
	rc = group_keys_take(&query->key_reader, row, direct_keys(query), &read);
	struct row_source own;
	if (!source)
		row_source_fill(&own, &read);
	read.values.source = source ? &source->source.known : &own.known;
	if (gpu)
		read.values.device = gpu->device;
	bool is_whole = source && source->is_alone && (!gpu || gpu->device);
	struct merged merged = statistics_take(row, request_of(query));
	return rc ?: add_group(query, &read, &merged, is_whole ? source : NULL);
}

/* Notes the row's owners, and its name unless that is known. */
static int note_references(struct query *query, struct result *row, struct buffer *unread_names)
{
	struct row_owners owners;
	int rc = take_owners(query, row, &owners);
	if (owners.gpu)
		owners.gpu->kernel = MIN(owners.gpu->kernel, result_number(row, "kernel"));
	if (rc < 0 || !(query->groups.keys & NAMED_KEYS))
		return rc;
	struct row_keys read;
	rc = group_keys_take(&query->key_reader, row, query->groups.keys & NAMED_KEYS, &read);
	return rc == 0 ? names_want(&query->reading, read.kernel, unread_names) : rc;
}

/* Reading the names and the owners would end the life of the rows, so *reply takes them over. */
static int read_references(struct query *query, const struct result *rows, struct buffer *reply)
{
	struct buffer unread_names = {0};
	int rc = 0;
	for (struct result rest = *rows; rc == 0 && !query->guessed_wrong && result_next(&rest);) {
		query->guessed_wrong = query->merged.count && !merged_hours_row_is_exact(&rest);
		if (!query->guessed_wrong)
			rc = note_references(query, &rest, &unread_names);
	}
	if (rc == 0 && (unread_names.length || query->sources || query->gpus)) {
		*reply = clickhouse_take_reply(query->reading.server);
		rc = catalog_count_memory(&query->reading.answer->catalog, reply->length);
		if (rc == 0)
			rc = names_read(&query->reading, &unread_names) ?: read_sources(query) ?: read_gpus(query);
	}
	buffer_release(&unread_names);
	return rc;
}

static void select_group(struct query *query)
{
	struct reading *reading = &query->reading;
	statistics_select(&reading->select, request_of(query));
	if (times_may_widen(reading))
		times_select_widened(reading);
	group_keys_select(reading, direct_keys(query));
}

static void write_statement_on_merged_hours(struct query *query)
{
	struct reading *reading = &query->reading;
	select_column(&reading->select, "source", SQL_NUMBER);
	merged_hours_select(reading, &query->merged);
	select_group(query);
	merged_hours_add_from(reading, &query->merged);
	group_keys_add_group_by(&reading->select.sql, "source", direct_keys(query));
}

static void write_statement(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	unsigned keys = direct_keys(query);
	const char *owners = select_owners(query);
	select_group(query);
	add_selected_rows(query, keys);
	where_add_classes(&reading->select.sql, &reading->answer->selection);
	if (kernels)
		names_add_next(&reading->select.sql, kernels);
	size_t where_end = reading->select.sql.length;
	group_keys_add_group_by(&reading->select.sql, owners, keys);
	if (!kernels && keys & GROUP_BIT(GROUP_KERNEL))
		job_rows_split_by_kernel(reading, where_end);
}

/* Reads the groups of the next kernels of a list, or of all kernels if the list is NULL. */
static int read_groups(struct query *query, struct cursor *kernels)
{
	struct reading *reading = &query->reading;
	struct buffer reply = {0};
	struct result rows;
	if (query->merged.count)
		write_statement_on_merged_hours(query);
	else
		write_statement(query, kernels);
	int rc = clickhouse_select(reading->server, &reading->select, &rows);
	if (rc == 0 && (query->groups.keys & NAMED_KEYS || query->source_keys || query->gpu_keys))
		rc = read_references(query, &rows, &reply);
	while (rc == 0 && !query->guessed_wrong && result_next(&rows))
		rc = take_group(query, &rows);
	rc = clickhouse_check_rows(reading->server, &rows, rc);
	buffer_release(&reply);
	return rc;
}

static int read_all_groups(struct query *query)
{
	/* The guess is checked for each source and kernel, so only such groups can use it. */
	bool is_checkable = query->source_keys && query->gpu_keys &&
			    direct_keys(query) == GROUP_BIT(GROUP_KERNEL);
	int rc = is_checkable ? merged_hours_guess(&query->reading, &query->merged) : 0;
	if (rc == 0)
		rc = read_groups(query, NULL);
	intervals_release(&query->merged);
	if (rc < 0 || !query->guessed_wrong)
		return rc;
	query->guessed_wrong = false;
	return read_groups(query, NULL);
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
		rc = job_rows_plan(reading)
			     ?: times_plan(reading, query->groups.keys & GROUP_BIT(GROUP_MINUTE));
	if (rc == 0)
		rc = job_rows_choose_table(reading);
	if (reading->reads_copy && query->groups.keys & PROCESS_KEYS) {
		query->source_keys = query->groups.keys & GROUPS_OF_SOURCES;
		query->gpu_keys = query->groups.keys & GROUP_BIT(GROUP_GPU);
	}
	if (rc == 0)
		rc = selection_uses(&answer->selection, FILTER_KERNEL) ? read_matching_groups(query)
								       : read_all_groups(query);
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
	HASH_RELEASE(query.sources, free);
	HASH_RELEASE(query.gpus, free);
	return rc;
}
