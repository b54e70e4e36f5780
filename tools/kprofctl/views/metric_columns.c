/* Finds the metrics that the groups have, and makes columns for each. */
#include "tools/kprofctl/views/metric_columns.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

#define WIDEST_HEADING 24

static_assert(METRIC_COLUMNS_MAX_METRICS * (METRIC_PART_COUNT + 2) <= VIEW_MAX_EXTRA_COLUMNS,
	      "each metric has a key for each part, and two headings");

static const struct {
	const char *key;
	const char *heading_end;
	enum cell_type type;
	unsigned dispensable;
} parts[METRIC_PART_COUNT] = {
	[METRIC_TOTAL] = {"metric_totals.", "", CELL_AMOUNT, 2},
	[METRIC_AVERAGE] = {"metric_averages.", "/call", CELL_AMOUNT, 4},
	[METRIC_COUNT] = {"metric_counts.", NULL, CELL_COUNT, 0},
};

bool metric_columns_parse(const char *key, struct metric_column_name *column)
{
	for (int part = METRIC_TOTAL; part <= METRIC_AVERAGE; part++) {
		size_t length = strlen(parts[part].key);
		if (strncmp(key, parts[part].key, length) == 0) {
			*column = (struct metric_column_name){key + length, part};
			return true;
		}
	}
	return false;
}

static const struct metric_sum *find_metric(const struct stats *stats, const char *name)
{
	for (size_t i = 0; i < stats->metric_count; i++)
		if (stats->metrics[i].count && strcmp(stats->metrics[i].name, name) == 0)
			return &stats->metrics[i];
	return NULL;
}

struct cell metric_columns_cell(const struct stats *stats, struct metric_column_name column)
{
	const struct metric_sum *metric = find_metric(stats, column.name);
	if (!metric)
		return (struct cell){0};
	if (column.part == METRIC_COUNT)
		return cell_number(metric->count);
	return cell_real(metric->sum / (column.part == METRIC_AVERAGE ? (double)metric->count : 1));
}

static void note_name(struct metric_columns *metrics, const char *name)
{
	size_t place = 0;
	while (place < metrics->count && strcmp(metrics->names[place], name) < 0)
		place++;
	if (place < metrics->count && strcmp(metrics->names[place], name) == 0)
		return;
	if (metrics->count == METRIC_COLUMNS_MAX_METRICS) {
		metrics->overflowed = true;
		return;
	}
	memmove(&metrics->names[place + 1], &metrics->names[place],
		(metrics->count++ - place) * sizeof(*metrics->names));
	metrics->names[place] = name;
}

static void format_heading(struct buffer *out, struct metric_column_name name)
{
	struct buffer visible = {0};
	escape_visible(&visible, name.name);
	escape_shorten(out, text_finish(&visible), WIDEST_HEADING);
	text_append(out, parts[name.part].heading_end);
	out->failed |= visible.failed;
	buffer_release(&visible);
}

static bool add_column(struct metric_columns *metrics, struct view *view,
		       struct metric_column_name name, bool for_table)
{
	struct buffer title = {0};
	if (for_table)
		format_heading(&title, name);
	else
		text_append_format(&title, "%s%s", parts[name.part].key, name.name);
	const char *text = text_finish(&title);
	metrics->columns[metrics->column_count] = name;
	metrics->titles[metrics->column_count++] = (char *)title.data;
	view_add_extra(view, (struct output_column){.key = for_table ? NULL : text,
						    .heading = for_table ? text : NULL,
						    .type = parts[name.part].type,
						    .even_if_empty = name.part == METRIC_TOTAL,
						    .dispensable = parts[name.part].dispensable});
	return !title.failed;
}

int metric_columns_add(struct metric_columns *metrics, const struct groups *groups,
		       struct view *view)
{
	for (size_t i = 0; i < groups->count; i++)
		for (size_t j = 0; j < groups->items[i].stats.metric_count; j++)
			note_name(metrics, groups->items[i].stats.metrics[j].name);

	/* JSON needs the totals side by side; a table is better with each beside its average. */
	bool added = true;
	for (int part = 0; part < METRIC_PART_COUNT; part++)
		for (size_t i = 0; i < metrics->count; i++)
			added &= add_column(metrics, view,
					    (struct metric_column_name){metrics->names[i], part},
					    false);
	for (size_t i = 0; i < metrics->count; i++)
		for (int part = METRIC_TOTAL; part <= METRIC_AVERAGE; part++)
			added &= add_column(metrics, view,
					    (struct metric_column_name){metrics->names[i], part},
					    true);
	return added ? STATUS_OK : report_no_memory();
}

const struct cell *metric_columns_fill(struct metric_columns *metrics, const struct stats *stats)
{
	for (size_t i = 0; i < metrics->column_count; i++)
		metrics->cells[i] = metric_columns_cell(stats, metrics->columns[i]);
	return metrics->cells;
}

void metric_columns_remark(const struct metric_columns *metrics, const struct groups *groups,
			   struct output *output)
{
	for (size_t i = 0; i < metrics->count; i++) {
		uint64_t missing = 0;
		for (size_t row = 0; row < output->rows; row++) {
			const struct stats *stats = &groups->items[row].stats;
			const struct metric_sum *metric = find_metric(stats, metrics->names[i]);
			if (metric && metric->count < stats->count)
				missing += stats->count - metric->count;
		}
		if (missing)
			output_remark(output, "The figures of %s leave out %s with no value.",
				      metrics->names[i], units_counted(missing, "call").text);
	}
	if (metrics->overflowed)
		report_note("only %d metrics have columns; filters can select the others' rows",
			    METRIC_COLUMNS_MAX_METRICS);
}

void metric_columns_release(struct metric_columns *metrics)
{
	for (size_t i = 0; i < metrics->column_count; i++)
		free(metrics->titles[i]);
	metrics->column_count = 0;
}
