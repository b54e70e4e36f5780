/* Chooses the columns of grouped statistics, computes their cells, and sorts the groups. */
#include "tools/kprofctl/views/group_rows.h"

#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/suggest.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/report.h"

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
	[GROUP_GRAPH] = FIELDS({FIELD_GRAPH, 0, SHOWN}),
	[GROUP_RANGE] = FIELDS({FIELD_RANGE, 0, SHOWN}),
	[GROUP_OUTER_RANGE] = FIELDS({FIELD_RANGE, 0, SHOWN}),
	[GROUP_GPU] = FIELDS({FIELD_HOST, 1, SHOWN_IF_VARIED}, {FIELD_GPU, 0, SHOWN},
			     {FIELD_GPU_UUID, 12, SHOWN}, {FIELD_GPU_NAME, 9, SHOWN},
			     {FIELD_JOB, 1, SHOWN_IF_VARIED}),
	[GROUP_JOB] = FIELDS({FIELD_JOB, 0, SHOWN}),
	[GROUP_RANK] = FIELDS({FIELD_RANK, 0, SHOWN}),
	[GROUP_HOST] = FIELDS({FIELD_HOST, 0, SHOWN}),
	[GROUP_PID] = FIELDS({FIELD_PID, 0, SHOWN}),
	[GROUP_MINUTE] = FIELDS({FIELD_MINUTE, 0, SHOWN}),
	[GROUP_HOUR] = FIELDS({FIELD_HOUR, 0, SHOWN}),
	[GROUP_USER] = FIELDS({FIELD_USER, 0, SHOWN}, {FIELD_UID, 0, NOT_SHOWN}),
	[GROUP_NAMESPACE] = FIELDS({FIELD_NAMESPACE, 0, SHOWN}),
};

static const struct field_list range_name_fields =
	FIELDS({FIELD_KERNEL_ID, 0, NOT_SHOWN}, {FIELD_CATEGORY, 0, SHOWN}, {FIELD_NAME, 0, SHOWN});

static const struct field_list gpu_statistics =
	FIELDS({FIELD_CALLS, 0, SHOWN}, {FIELD_TOTAL, 0, SHOWN}, {FIELD_PERCENT, 2, SHOWN},
	       {FIELD_MIN, 7, SHOWN}, {FIELD_AVERAGE, 1, SHOWN}, {FIELD_MAX, 5, SHOWN},
	       {FIELD_STDDEV, 10, SHOWN}, {FIELD_P50, 8, SHOWN}, {FIELD_P90, 10, SHOWN},
	       {FIELD_P99, 6, SHOWN}, {FIELD_BYTES, 4, SHOWN});

static const struct field_list range_statistics = FIELDS(
	{FIELD_CALLS, 0, SHOWN}, {FIELD_TOTAL, 2, SHOWN}, {FIELD_SELF, 0, SHOWN},
	{FIELD_MIN, 8, SHOWN}, {FIELD_AVERAGE, 4, SHOWN}, {FIELD_MAX, 5, SHOWN},
	{FIELD_STDDEV, 10, SHOWN}, {FIELD_P50, 7, SHOWN}, {FIELD_P90, 9, SHOWN},
	{FIELD_P99, 6, SHOWN}, {FIELD_CATEGORY_PERCENT, 1, SHOWN}, {FIELD_PERCENT, 0, SHOWN});

static const struct field_list *fields_of_key(enum group_key key, bool of_ranges)
{
	return of_ranges && key == GROUP_KERNEL ? &range_name_fields : &key_fields[key];
}

void group_rows_view_keys(struct view *view, const struct grouping *grouping, bool of_ranges)
{
	for (size_t i = 0; i < grouping->count; i++) {
		const struct field_list *list = fields_of_key(grouping->keys[i], of_ranges);
		view_add(view, list->fields, list->count);
	}
}

void group_rows_view(struct view *view, const struct grouping *grouping, bool of_ranges)
{
	group_rows_view_keys(view, grouping, of_ranges);
	const struct field_list *list = of_ranges ? &range_statistics : &gpu_statistics;
	view_add(view, list->fields, list->count);
	if (of_ranges) {
		view_set_heading(view, FIELD_NAME, "RANGE");
		view_set_heading(view, FIELD_PERCENT, "%ALL");
	}
}

void group_rows_set_keys(struct row *row, const Kprof__Group *message)
{
	*row = (struct row){0};
	row->cells[FIELD_BASE] = cell_text(message->base_name);
	row->cells[FIELD_CLASS] = cell_text(message->class_name);
	row->cells[FIELD_STREAM] = CELL_OF(message, stream);
	row->cells[FIELD_GRAPH] = CELL_OF(message, graph);
	row->cells[FIELD_RANGE] = cell_text(message->range);
	row_set_job(row, job_of_group(message));
	if (message->has_uid)
		row_set_user(row, message->uid);
	row->cells[FIELD_RANK] = CELL_OF(message, rank);
	row->cells[FIELD_HOST] = cell_text(message->host);
	row->cells[FIELD_PID] = CELL_OF(message, pid);
	row->cells[FIELD_MINUTE] = CELL_OF(message, minute_ns);
	row->cells[FIELD_HOUR] = CELL_OF(message, hour_ns);
	row_set_kernel(row, message->kernel);
	row_set_shape(row, message->shape);
	row_set_device(row, message->gpu);
}

static struct cell percent_of(struct cell part, uint64_t whole)
{
	return part.known ? cell_real(100 * ((double)part.number / (double)whole)) : part;
}

void group_rows_fill(const struct groups *groups, const struct group *group, bool of_ranges,
		     struct row *row)
{
	const Kprof__Group *message = group->message;
	const struct stats *stats = &group->stats;
	struct cell self = CELL_OF(message->statistics, self_ns);
	group_rows_set_keys(row, message);
	row->cells[FIELD_CALLS] = cell_number(stats->count);
	row->cells[FIELD_TOTAL] = cell_number(stats->total_ns);
	row->cells[FIELD_SELF] = self;
	row->cells[FIELD_PERCENT] = of_ranges
					    ? percent_of(self, groups->self_ns)
					    : percent_of(row->cells[FIELD_TOTAL], groups->total_ns);
	row->cells[FIELD_CATEGORY_PERCENT] = percent_of(self, group->category_self_ns);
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

void group_rows_format_keys(struct buffer *out, const struct group *group,
			    const struct grouping *grouping, unsigned left_out)
{
	struct row row;
	group_rows_set_keys(&row, group->message);
	const char *separator = "";
	for (size_t i = 0; i < grouping->count; i++) {
		const struct field_list *list = &key_fields[grouping->keys[i]];
		for (size_t j = 0; j < list->count && !(left_out & GROUP_BIT(grouping->keys[i]));
		     j++) {
			const struct view_field *field = &list->fields[j];
			const struct output_column *column = &field_columns[field->field];
			if (!column->heading || field->presence != SHOWN || field->dispensable)
				continue;
			text_append(out, separator);
			if (field->field != FIELD_SHORT_NAME)
				text_append_format(out, "%s ", column->key);
			if (row.cells[field->field].known)
				cell_format_readable(out, column->type, &row.cells[field->field]);
			else
				text_append(out, "-");
			if (field->field == FIELD_JOB && group->message->pod_namespace)
				text_append_format(out, " in namespace %s",
						   group->message->pod_namespace);
			separator = ", ";
		}
	}
}

/* Returns whether `name` is the column's key or its heading, in any letter case. */
static bool is_called(const struct output_column *column, const char *name)
{
	return strcasecmp(name, column->key) == 0 ||
	       (column->heading && strcasecmp(name, column->heading) == 0);
}

int group_rows_find_sort(const struct view *view, const char *name, struct row_sort *sort)
{
	if (metric_columns_parse(name, &sort->metric))
		return STATUS_OK;
	struct suggestion suggestion = {.typed = name};
	for (size_t i = 0; i < view->count; i++) {
		sort->field = view->fields[i];
		if (is_called(&field_columns[sort->field], name) ||
		    is_called(&view->columns[i], name))
			return STATUS_OK;
		suggestion_consider(&suggestion, view->columns[i].key);
		if (field_columns[sort->field].heading)
			suggestion_consider(&suggestion, field_columns[sort->field].heading);
	}
	return report_usage("--sort: this answer has no column '%s'%s", name,
			    suggestion.best ? suggestion_text(&suggestion, "")
					    : "; try total, count, avg, max, p99 or a key of --by");
}

static bool is_among(const struct field_list *list, enum field field)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->fields[i].field == field)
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

int group_rows_compare_keys(const struct grouping *grouping, unsigned left_out,
			    const struct group *a, const struct group *b)
{
	struct row left;
	struct row right;
	group_rows_set_keys(&left, a->message);
	group_rows_set_keys(&right, b->message);
	int sort = 0;
	for (size_t i = 0; i < grouping->count; i++) {
		const struct field_list *list = &key_fields[grouping->keys[i]];
		if (left_out & GROUP_BIT(grouping->keys[i]))
			continue;
		for (size_t j = 0; sort == 0 && j < list->count; j++) {
			enum field field = list->fields[j].field;
			/* The name says the same, in an order that people can follow. */
			if (field != FIELD_KERNEL_ID)
				sort = row_compare(&left, &right, field);
		}
	}
	/* Ranges of different categories can have one name. */
	return sort ? sort : row_compare(&left, &right, FIELD_CATEGORY);
}

static int compare_ranked(const void *left, const void *right, void *context)
{
	const struct ranked_group *a = left;
	const struct ranked_group *b = right;
	const struct ranking *ranking = context;
	int sort = cell_compare(ranking->type, &a->value, &b->value);
	if (sort != 0)
		return ranking->descending && a->value.known && b->value.known ? -sort : sort;
	if (a->group.stats.total_ns != b->group.stats.total_ns)
		return a->group.stats.total_ns > b->group.stats.total_ns ? -1 : 1;
	return group_rows_compare_keys(ranking->grouping, 0, &a->group, &b->group);
}

int group_rows_sort(struct groups *groups, bool of_ranges, struct row_sort sort)
{
	struct ranked_group *ranked = calloc(groups->count + 1, sizeof(*ranked));
	if (!ranked)
		return report_no_memory();
	for (size_t i = 0; i < groups->count; i++) {
		struct row row;
		const struct group *group = &groups->items[i];
		group_rows_fill(groups, group, of_ranges, &row);
		ranked[i].group = *group;
		ranked[i].value = sort.metric.name ? metric_columns_cell(&group->stats, sort.metric)
						   : row.cells[sort.field];
	}
	struct ranking ranking = {CELL_AMOUNT, true, &groups->grouping};
	if (!sort.metric.name) {
		ranking.type = field_columns[sort.field].type;
		ranking.descending = is_among(&gpu_statistics, sort.field) ||
				     is_among(&range_statistics, sort.field);
	}
	qsort_r(ranked, groups->count, sizeof(*ranked), compare_ranked, &ranking);
	for (size_t i = 0; i < groups->count; i++)
		groups->items[i] = ranked[i].group;
	free(ranked);
	return STATUS_OK;
}
