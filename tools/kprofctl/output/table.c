/*
 * Lays out rows as a table, one page at a time. Each cell is formatted and escaped as it arrives.
 * When the page is full, table_layout_fit chooses the widths from all rows so far. Columns that
 * fold then move to a line under each row if they have no room, and kernels whose shortened names
 * look alike are marked with the start of their ids.
 */
#include "tools/kprofctl/output/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/table_layout.h"

#define UNKNOWN "-"
#define WIDEST_CELL 200
#define FOLD_INDENT 4
/* " #" and the first digits of the kernel id. */
#define MARK_DIGITS 6
#define MARK_WIDTH (2 + MARK_DIGITS)

struct table_cell {
	/* This is where its escaped text starts in table->texts. */
	size_t offset;
	uint64_t kernel_id;
	bool has_kernel_id;
	bool marked;
};

/* What all rows so far have had in a column. */
struct column_history {
	char *first;
	size_t widest;
	size_t headed_width; /* under the last headings */
	/* Some row had a value that is worth showing. */
	bool has_values;
	bool varied;
	bool left_out;
	bool folded; /* on this page */
};

struct table {
	const struct output_column *columns;
	size_t count;
	size_t width;
	struct column_history *histories;
	struct column_layout *layouts;
	bool headed;

	/* These are the cells of this page, row by row. */
	struct table_cell *cells;
	size_t cell_capacity;
	size_t rows;
	struct buffer texts;
	struct buffer raw;
	struct buffer visible;
};

struct table *table_new(const struct output_column *columns, size_t count, size_t width)
{
	struct table *table = malloc(sizeof(*table));
	if (!table)
		return NULL;
	*table = (struct table){
		.columns = columns,
		.count = count,
		.width = width,
		.histories = calloc(count, sizeof(*table->histories)),
		.layouts = calloc(count, sizeof(*table->layouts)),
	};
	if (table->histories && table->layouts)
		return table;
	table_free(table);
	return NULL;
}

void table_free(struct table *table)
{
	if (!table)
		return;
	for (size_t i = 0; table->histories && i < table->count; i++)
		free(table->histories[i].first);
	free(table->histories);
	free(table->layouts);
	free(table->cells);
	buffer_release(&table->texts);
	buffer_release(&table->raw);
	buffer_release(&table->visible);
	free(table);
}

static const char *text_at(const struct buffer *texts, size_t offset)
{
	return texts->failed ? "" : (const char *)texts->data + offset;
}

static void keep_cell(struct table *table, size_t column, const struct cell *cell,
		      struct table_cell *kept)
{
	const struct output_column *definition = &table->columns[column];
	table->raw.length = 0;
	table->visible.length = 0;
	if (cell->known)
		cell_format_readable(&table->raw, definition->type, cell);
	bool empty = table->raw.length == 0;
	escape_visible(&table->visible, empty ? UNKNOWN : text_finish(&table->raw));

	*kept = (struct table_cell){table->texts.length, cell->kernel_id, cell->has_kernel_id,
				    false};
	escape_shorten(&table->texts, text_finish(&table->visible), WIDEST_CELL);
	buffer_append(&table->texts, "", 1);

	const char *text = text_at(&table->texts, kept->offset);
	struct column_history *history = &table->histories[column];
	if (!history->first && !(history->first = strdup(text)))
		table->texts.failed = true;
	history->varied |= history->first && strcmp(history->first, text) != 0;
	history->has_values |= !empty && !(definition->only_if_nonzero && cell->number == 0);
	size_t width = escape_width(text);
	history->widest = MAX(history->widest, width);
}

void table_add_row(struct table *table, const struct cell *cells, struct buffer *out)
{
	size_t first = table->rows * table->count;
	if (ARRAY_RESERVE(table->cells, table->cell_capacity, first + table->count) < 0) {
		out->failed = true;
		return;
	}
	for (size_t i = 0; i < table->count; i++) {
		table->cells[first + i] = (struct table_cell){0};
		if (table->columns[i].heading)
			keep_cell(table, i, &cells[i], &table->cells[first + i]);
	}
	if (++table->rows == TABLE_PAGE_ROWS)
		table_flush(table, out);
}

struct shown_name {
	size_t offset;
	struct table_cell *cell;
};

static int compare_shown(const void *a, const void *b, void *texts)
{
	return strcmp(text_at(texts, ((const struct shown_name *)a)->offset),
		      text_at(texts, ((const struct shown_name *)b)->offset));
}

/* Marks each run of equal texts that holds more than one kernel, and widens the column for it. */
static void mark_runs(struct table *table, size_t column, struct shown_name *names, size_t count)
{
	struct column_history *history = &table->histories[column];
	for (size_t first = 0, end; first < count; first = end) {
		bool mixed = false;
		for (end = first; end < count; end++) {
			if (compare_shown(&names[first], &names[end], &table->visible) != 0)
				break;
			mixed |= names[end].cell->kernel_id != names[first].cell->kernel_id;
		}
		for (size_t i = first; mixed && i < end; i++) {
			size_t width = escape_width(text_at(&table->texts, names[i].cell->offset));
			history->widest = MAX(history->widest, width + MARK_WIDTH);
			names[i].cell->marked = true;
		}
	}
}

/* Marks the names that would look alike at that width, though their kernels differ. */
static void mark_lookalikes(struct table *table, size_t column, size_t width)
{
	struct shown_name *names = calloc(table->rows, sizeof(*names));
	if (!names) {
		table->texts.failed = true;
		return;
	}
	size_t count = 0;
	table->visible.length = 0;
	for (size_t row = 0; row < table->rows; row++) {
		struct table_cell *cell = &table->cells[row * table->count + column];
		if (!cell->has_kernel_id)
			continue;
		names[count++] = (struct shown_name){table->visible.length, cell};
		escape_truncate(&table->visible, text_at(&table->texts, cell->offset), width);
		buffer_append(&table->visible, "", 1);
	}
	qsort_r(names, count, sizeof(*names), compare_shown, &table->visible);
	mark_runs(table, column, names, count);
	free(names);
}

static void fit_or_fold(struct table *table)
{
	table_layout_fit(table->columns, table->layouts, table->count, table->width);
	bool needed = false;
	for (size_t i = 0; i < table->count; i++) {
		const struct column_layout *layout = &table->layouts[i];
		needed |= table->columns[i].folds && layout->wanted && !layout->width &&
			  !layout->constant;
	}
	for (size_t i = 0; i < table->count; i++) {
		table->histories[i].folded =
			needed && table->columns[i].folds && table->layouts[i].wanted;
		if (table->histories[i].folded)
			table->layouts[i].wanted = 0;
	}
	if (needed)
		table_layout_fit(table->columns, table->layouts, table->count, table->width);
}

static void lay_out(struct table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct output_column *column = &table->columns[i];
		const struct column_history *history = &table->histories[i];
		bool required = column->heading && (!column->dispensable || column->even_if_empty);
		bool shown =
			column->only_if_varied ? history->varied : history->has_values || required;
		if (shown)
			mark_lookalikes(table, i, WIDEST_CELL);
		table->layouts[i].constant = !history->varied;
		table->layouts[i].wanted =
			shown ? MAX(history->widest, escape_width(column->heading)) : 0;
	}
	fit_or_fold(table);
	for (size_t i = 0; i < table->count; i++) {
		const struct column_layout *layout = &table->layouts[i];
		table->histories[i].left_out |= layout->wanted && !layout->width;
		if (layout->width && layout->width < layout->wanted)
			mark_lookalikes(table, i, layout->width);
	}
}

static void append_cell(struct table *table, size_t column, const char *text,
			const struct table_cell *cell, struct buffer *out)
{
	size_t width = table->layouts[column].width;
	bool marked = cell && cell->marked && width >= MARK_WIDTH;
	table->visible.length = 0;
	if (cell && cell->has_kernel_id)
		escape_truncate(&table->visible, text, marked ? width - MARK_WIDTH : width);
	else
		escape_shorten(&table->visible, text, width);
	if (marked)
		text_append_format(&table->visible, " #%0*" PRIx64, MARK_DIGITS,
				   cell->kernel_id >> (64 - 4 * MARK_DIGITS));

	const char *shown = text_finish(&table->visible);
	size_t padding = width - escape_width(shown);
	bool left = cell_is_textual(table->columns[column].type);
	text_append_spaces(out, left ? 0 : padding);
	text_append(out, shown);
	text_append_spaces(out, (left ? padding : 0) + TABLE_SPACING);
}

/* Appends a row, or the headings if `cells` is NULL. */
static void append_line(struct table *table, const struct table_cell *cells, struct buffer *out)
{
	size_t start = out->length;
	for (size_t i = 0; i < table->count; i++) {
		if (!table->layouts[i].width)
			continue;
		if (cells)
			append_cell(table, i, text_at(&table->texts, cells[i].offset), &cells[i],
				    out);
		else
			append_cell(table, i, table->columns[i].heading, NULL, out);
	}
	while (out->length > start && out->data[out->length - 1] == ' ')
		out->length--;
	text_append(out, "\n");
}

/* Appends the folded columns of a row, each after its heading: "grid 30x4, block 384". */
static void append_folded(struct table *table, const struct table_cell *cells, struct buffer *out)
{
	size_t used = 0;
	for (size_t i = 0; i < table->count; i++) {
		const char *text = text_at(&table->texts, cells[i].offset);
		if (!table->histories[i].folded || strcmp(text, UNKNOWN) == 0)
			continue;
		const char *heading = table->columns[i].heading;
		size_t width = strlen(heading) + 1 + escape_width(text);
		bool fits = used && used + strlen(", ") + width + strlen(",") <= table->width;
		if (used)
			text_append(out, fits ? ", " : ",\n");
		text_append_spaces(out, fits ? 0 : FOLD_INDENT);
		used = width + (fits ? used + strlen(", ") : FOLD_INDENT);
		for (; *heading; heading++)
			text_append_format(out, "%c", tolower((unsigned char)*heading));
		text_append_format(out, " %s", text);
	}
	text_append(out, used ? "\n" : "");
}

static void append_headings_if_changed(struct table *table, struct buffer *out)
{
	bool changed = false;
	for (size_t i = 0; i < table->count; i++) {
		changed |= table->histories[i].headed_width != table->layouts[i].width;
		table->histories[i].headed_width = table->layouts[i].width;
	}
	if (!changed)
		return;
	text_append(out, table->headed ? "\n" : "");
	append_line(table, NULL, out);
	table->headed = true;
}

void table_flush(struct table *table, struct buffer *out)
{
	if (table->rows == 0)
		return;
	lay_out(table);
	append_headings_if_changed(table, out);
	for (size_t row = 0; row < table->rows; row++) {
		append_line(table, &table->cells[row * table->count], out);
		append_folded(table, &table->cells[row * table->count], out);
	}
	out->failed |= table->texts.failed || table->raw.failed || table->visible.failed;
	table->rows = 0;
	table->texts.length = 0;
}

void table_format_left_out(const struct table *table, bool constant, struct buffer *out)
{
	const char *separator = "";
	for (size_t i = 0; i < table->count; i++) {
		const struct column_history *history = &table->histories[i];
		if (!history->left_out || history->varied == constant)
			continue;
		text_append_format(out, "%s%s", separator, table->columns[i].heading);
		if (constant && history->first)
			text_append_format(out, " %s", history->first);
		separator = ", ";
	}
}
