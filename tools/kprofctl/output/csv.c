/* Writes the header and the rows of CSV. */
#include "tools/kprofctl/output/csv.h"

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"

void csv_append_header(struct buffer *out, const struct output_column *columns, size_t count)
{
	const char *separator = "";
	for (size_t step = 0; step < 2 * count; step++) {
		const struct output_column *column = output_column_at(columns, count, step);
		if (!column)
			continue;
		text_append(out, separator);
		escape_csv(out, column->key);
		separator = ",";
	}
	text_append(out, "\n");
}

static void append_field(struct buffer *out, enum cell_type type, const struct cell *cell)
{
	if (type == CELL_TEXT) {
		escape_csv(out, cell->text);
	} else if (cell_is_textual(type)) {
		struct buffer joined = {0};
		cell_format_exact(&joined, type, cell);
		escape_csv(out, text_finish(&joined));
		out->failed |= joined.failed;
		buffer_release(&joined);
	} else {
		cell_format_exact(out, type, cell);
	}
}

void csv_append_row(struct buffer *out, const struct output_column *columns,
		    const struct cell *cells, size_t count)
{
	const char *separator = "";
	for (size_t step = 0; step < 2 * count; step++) {
		const struct output_column *column = output_column_at(columns, count, step);
		if (!column)
			continue;
		text_append(out, separator);
		const struct cell *cell = &cells[column - columns];
		if (cell->known)
			append_field(out, column->type, cell);
		separator = ",";
	}
	text_append(out, "\n");
}
