#include "tools/kprofctl/rows/group_rows.h"

#include <stdlib.h>
#include <string.h>

#include "proto/array.h"
#include "tools/kprofctl/cli/report.h"
#include "tools/kprofctl/cli/suggest.h"
#include "tools/kprofctl/output/units.h"

struct field_list {
	const struct view_field *fields;
	size_t count;
};

#define FIELDS(...)                                                              \
	{                                                                        \
		(const struct view_field[]){__VA_ARGS__},                        \
			ARRAY_LENGTH(((const struct view_field[]){__VA_ARGS__})) \
	}

static const struct field_list key_fields[GROUP_KEY_COUNT] = {
	[GROUP_KERNEL] = FIELDS({FIELD_KERNEL_ID, 0, NOT_SHOWN}, {FIELD_NAME, 0, SHOWN},
				{FIELD_SHORT_NAME, 0, SHOWN}, {FIELD_KIND, 0, SHOWN},
				{FIELD_CLASS, 11, SHOWN}),
	[GROUP_BASE] = FIELDS({FIELD_BASE, 0, SHOWN}),
	[GROUP_CLASS] = FIELDS({FIELD_CLASS, 0, SHOWN}),
	[GROUP_SHAPE] = FIELDS({FIELD_GRID, 0, SHOWN}, {FIELD_BLOCK, 0, SHOWN},
			       {FIELD_REGISTERS, 4, SHOWN}, {FIELD_SHARED, 3, SHOWN},
			       {FIELD_STATIC_SHARED, 0, SHOWN}, {FIELD_DYNAMIC_SHARED, 0, SHOWN}),
	[GROUP_STREAM] = FIELDS({FIELD_STREAM, 0, SHOWN}),
	[GROUP_RANGE] = FIELDS({FIELD_RANGE, 0, SHOWN}),
	[GROUP_GPU] = FIELDS({FIELD_HOST, 1, SHOWN_IF_VARIED}, {FIELD_GPU, 0, SHOWN},
			     {FIELD_GPU_UUID, 12, SHOWN}, {FIELD_GPU_NAME, 9, SHOWN}),
	[GROUP_JOB] = FIELDS({FIELD_JOB, 0, SHOWN}),
	[GROUP_RANK] = FIELDS({FIELD_RANK, 0, SHOWN}),
	[GROUP_HOST] = FIELDS({FIELD_HOST, 0, SHOWN}),
	[GROUP_PID] = FIELDS({FIELD_PID, 0, SHOWN}),
	[GROUP_MINUTE] = FIELDS({FIELD_MINUTE, 0, SHOWN}),
	[GROUP_HOUR] = FIELDS({FIELD_HOUR, 0, SHOWN}),
};

static const struct view_field statistics_fields[] = {
	{FIELD_CALLS, 0, SHOWN},   {FIELD_TOTAL, 0, SHOWN},   {FIELD_PERCENT, 2, SHOWN},
	{FIELD_MIN, 7, SHOWN},     {FIELD_AVERAGE, 1, SHOWN}, {FIELD_MAX, 5, SHOWN},
	{FIELD_STDDEV, 10, SHOWN}, {FIELD_P50, 8, SHOWN},     {FIELD_P90, 10, SHOWN},
	{FIELD_P99, 6, SHOWN},     {FIELD_BYTES, 4, SHOWN},
};

void group_rows_view(struct view *view, const struct grouping *grouping)
{
	for (size_t i = 0; i < grouping->count; i++) {
		const struct field_list *list = &key_fields[grouping->keys[i]];
		view_add(view, list->fields, list->count);
	}
	view_add(view, statistics_fields, ARRAY_LENGTH(statistics_fields));
}

static void set_keys(struct row *row, const Kprof__Group *message)
{
	*row = (struct row){0};
	row->cells[FIELD_BASE] = cell_text(message->base_name);
	row->cells[FIELD_CLASS] = cell_text(message->class_name);
	row->cells[FIELD_STREAM] = CELL_OF(message, stream);
	row->cells[FIELD_RANGE] = cell_text(message->range);
	row->cells[FIELD_JOB] = cell_text(message->job);
	row->cells[FIELD_RANK] = CELL_OF(message, rank);
	row->cells[FIELD_HOST] = cell_text(message->host);
	row->cells[FIELD_PID] = CELL_OF(message, pid);
	row->cells[FIELD_MINUTE] = CELL_OF(message, minute_ns);
	row->cells[FIELD_HOUR] = CELL_OF(message, hour_ns);
	row_set_kernel(row, message->kernel);
	row_set_shape(row, message->shape);
	row_set_device(row, message->gpu);
}

void group_rows_fill(const struct groups *groups, const struct group *group, struct row *row)
{
	const Kprof__Group *message = group->message;
	const struct stats *stats = &group->stats;
	set_keys(row, message);
	row->cells[FIELD_CALLS] = cell_number(stats->count);
	row->cells[FIELD_TOTAL] = cell_number(stats->total_ns);
	if (groups->total_ns > 0)
		row->cells[FIELD_PERCENT] =
			cell_real(100 * ((double)stats->total_ns / (double)groups->total_ns));
	row->cells[FIELD_MIN] = cell_number(stats->min_ns);
	row->cells[FIELD_AVERAGE] = cell_number(stats_average_ns(stats));
	row->cells[FIELD_MAX] = cell_number(stats->max_ns);
	row->cells[FIELD_STDDEV] = cell_number(stats_stddev_ns(stats));
	row->cells[FIELD_BYTES] = CELL_OF(message->statistics, bytes);

	bool exact = message->n_exact_percentiles_ns == STATS_PERCENTILE_COUNT;
	for (size_t i = 0; i < STATS_PERCENTILE_COUNT; i++)
		row->cells[FIELD_P50 + i] =
			cell_number(exact ? message->exact_percentiles_ns[i]
					  : stats_percentile_ns(stats, stats_percentiles[i]));
}

/* A column answers to its key and to its heading, in any letter case. */
static bool is_called(const struct output_column *column, const char *name)
{
	return strcasecmp(name, column->key) == 0 ||
	       (column->heading && strcasecmp(name, column->heading) == 0);
}

int group_rows_find_order(const struct view *view, const char *name, enum field *order)
{
	struct suggestion suggestion = {.typed = name};
	*order = FIELD_TOTAL;
	for (size_t i = 0; i < view->count; i++) {
		enum field field = view->fields[i];
		const struct output_column *column = &field_columns[field];
		if (name ? is_called(column, name) : field == FIELD_MINUTE || field == FIELD_HOUR) {
			*order = field;
			if (name || field == FIELD_MINUTE)
				return STATUS_OK;
		} else if (name) {
			suggestion_consider(&suggestion, column->key);
		}
	}
	if (!name)
		return STATUS_OK;
	return report_usage("--sort: this answer has no column '%s'%s", name,
			    suggestion.best ? suggestion_text(&suggestion, "")
					    : "; try total, count, avg, max, p99 or a key of --by");
}

static bool is_statistic(enum field field)
{
	for (size_t i = 0; i < ARRAY_LENGTH(statistics_fields); i++)
		if (statistics_fields[i].field == field)
			return true;
	return false;
}

struct ranked_group {
	struct cell value;
	struct group group;
};

struct ranking {
	enum cell_type type;
	bool descending;
	const struct grouping *grouping;
};

static int compare_keys(const struct grouping *grouping, const struct group *a,
			const struct group *b)
{
	struct row left;
	struct row right;
	set_keys(&left, a->message);
	set_keys(&right, b->message);
	int order = 0;
	for (size_t i = 0; i < grouping->count; i++) {
		const struct field_list *list = &key_fields[grouping->keys[i]];
		for (size_t j = 0; order == 0 && j < list->count; j++) {
			enum field field = list->fields[j].field;
			/* The name says the same, in an order that people can follow. */
			if (field != FIELD_KERNEL_ID)
				order = row_compare(&left, &right, field);
		}
	}
	return order;
}

static int compare_ranked(const void *left, const void *right, void *context)
{
	const struct ranked_group *a = left;
	const struct ranked_group *b = right;
	const struct ranking *ranking = context;
	int order = cell_compare(ranking->type, &a->value, &b->value);
	if (order != 0)
		return ranking->descending && a->value.known && b->value.known ? -order : order;
	if (a->group.stats.total_ns != b->group.stats.total_ns)
		return a->group.stats.total_ns > b->group.stats.total_ns ? -1 : 1;
	return compare_keys(ranking->grouping, &a->group, &b->group);
}

int group_rows_sort(struct groups *groups, enum field order)
{
	struct ranked_group *ranked = calloc(groups->count + 1, sizeof(*ranked));
	if (!ranked)
		return report_no_memory();
	for (size_t i = 0; i < groups->count; i++) {
		struct row row;
		group_rows_fill(groups, &groups->items[i], &row);
		ranked[i] = (struct ranked_group){row.cells[order], groups->items[i]};
	}
	struct ranking ranking = {field_columns[order].type, is_statistic(order),
				  &groups->grouping};
	qsort_r(ranked, groups->count, sizeof(*ranked), compare_ranked, &ranking);
	for (size_t i = 0; i < groups->count; i++)
		groups->items[i] = ranked[i].group;
	free(ranked);
	return STATUS_OK;
}

int group_rows_write(struct view *view, const struct groups *groups, uint64_t limit)
{
	struct output *output = &view->output;
	for (size_t i = 0; i < groups->count && i < limit; i++) {
		struct row row;
		group_rows_fill(groups, &groups->items[i], &row);
		int status = view_row(view, &row);
		if (status != STATUS_OK)
			return status;
	}

	const struct grouping *grouping = &groups->grouping;
	bool per_kernel = grouping->count == 1 && grouping->keys[0] == GROUP_KERNEL;
	output_remark(output, "Total: %s in %s of %s.", units_duration(groups->total_ns).text,
		      units_counted(groups->records, "call").text,
		      units_counted(groups->count, per_kernel ? "kernel" : "group").text);
	if (groups->count > limit)
		output_remark(output, "Not shown: %s; 'kprofctl query --limit all' has them.",
			      units_counted(groups->count - limit, "more row").text);
	return output_finish(output, groups->answer.coverage);
}
