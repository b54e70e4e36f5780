/* Writes an answer piece by piece in the chosen format, through one buffer. */
#include "tools/kprofctl/output/output.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/csv.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/json.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/table.h"
#include "tools/kprofctl/output/units.h"

#define WRITE_BYTES (64U << 10)

size_t output_width(FILE *stream)
{
	const char *variable = getenv("COLUMNS");
	uint64_t width;
	if (variable && text_parse_unsigned(variable, UINT16_MAX, &width) == 0 && width > 0)
		return width;
	struct winsize size;
	if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
		return 0;
	return size.ws_col ? size.ws_col : OUTPUT_USUAL_WIDTH;
}

void output_start(struct output *output, enum format format, FILE *stream,
		  const struct output_column *columns, size_t count)
{
	output_start_sized(output, format, stream, output_width(stream), columns, count);
}

void output_start_sized(struct output *output, enum format format, FILE *stream, size_t width,
			const struct output_column *columns, size_t count)
{
	*output = (struct output){
		.format = format,
		.stream = stream,
		.columns = columns,
		.column_count = count,
		.width = width,
	};
	if (format == FORMAT_JSON) {
		text_append(&output->pending, "{\"rows\": [");
	} else if (format == FORMAT_CSV) {
		csv_append_header(&output->pending, columns, count);
	} else {
		output->table = table_new(columns, count, output->width);
		output->status = output->table ? STATUS_OK : report_no_memory();
	}
}

static int write_pending(struct output *output)
{
	struct buffer *pending = &output->pending;
	if (output->status != STATUS_OK)
		return output->status;
	if (pending->failed)
		output->status = report_no_memory();
	else if ((pending->length &&
		  fwrite(pending->data, pending->length, 1, output->stream) != 1) ||
		 fflush(output->stream) != 0)
		output->status = errno == EPIPE ? STATUS_READER_LEFT
						: report_failure("cannot write the output: %s",
								 strerror(errno));
	buffer_clear(pending);
	return output->status;
}

int output_row(struct output *output, const struct cell *cells)
{
	assert(!output->rows_ended);
	struct buffer *out = &output->pending;
	if (output->status != STATUS_OK)
		return output->status;
	if (output->format == FORMAT_JSON) {
		text_append(out, output->rows ? ",\n  " : "\n  ");
		json_append_object(out, output->columns, cells, output->column_count);
	} else if (output->format == FORMAT_CSV) {
		csv_append_row(out, output->columns, cells, output->column_count);
	} else {
		table_add_row(output->table, cells, out);
	}
	output->rows++;
	return out->length >= WRITE_BYTES || out->failed ? write_pending(output) : STATUS_OK;
}

static void end_rows(struct output *output)
{
	if (output->rows_ended)
		return;
	output->rows_ended = true;
	if (output->format == FORMAT_JSON)
		text_append(&output->pending, output->rows ? "\n ]" : "]");
	if (output->table && output->rows) {
		table_flush(output->table, &output->pending);
		text_append(&output->pending, "\n");
	}
}

/*
 * Breaks lines at spaces. Spaces at the start indent every line, and otherwise all but the first
 * are indented. Overwrites the spaces of `visible`.
 */
static void append_wrapped(struct buffer *out, char *visible, size_t room)
{
	size_t indent = strspn(visible, " "), used = indent;
	text_append_spaces(out, indent);
	visible += indent;
	for (char *word; (word = strsep(&visible, " "));) {
		size_t width = escape_width(word);
		bool fits = room == 0 || used + 1 + width <= room;
		if (used > indent && fits) {
			text_append(out, " ");
			used++;
		} else if (used > indent) {
			used = indent ?: 2;
			text_append(out, "\n");
			text_append_spaces(out, used);
		}
		used += width;
		text_append(out, word);
	}
	text_append(out, "\n");
}

__attribute__((format(printf, 2, 0))) static void
append_paragraph(struct output *output, const char *format, va_list arguments)
{
	char *text;
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;

	struct buffer visible = {0};
	escape_visible(&visible, text ? text : "");
	text_finish(&visible);
	if (text && !visible.failed)
		append_wrapped(&output->pending, (char *)visible.data, output->width);
	else
		output->pending.failed = true;
	buffer_release(&visible);
	free(text);
}

void output_verdict(struct output *output, const char *format, ...)
{
	assert(output->rows == 0 && !output->rows_ended);
	if (output->format != FORMAT_TABLE)
		return;
	va_list arguments;
	va_start(arguments, format);
	append_paragraph(output, format, arguments);
	va_end(arguments);
	text_append(&output->pending, "\n");
}

void output_verdict_continued(struct output *output, const char *text)
{
	if (output->format == FORMAT_TABLE && output->pending.length > 0)
		output->pending.length--;
	output_verdict(output, "%s", text);
}

void output_remark(struct output *output, const char *format, ...)
{
	if (output->format != FORMAT_TABLE)
		return;
	end_rows(output);
	va_list arguments;
	va_start(arguments, format);
	append_paragraph(output, format, arguments);
	va_end(arguments);
}

void output_remark_on_rest(struct output *output, size_t all_rows)
{
	if (all_rows > output->rows)
		output_remark(output, "Not shown: %s; --limit all has them.",
			      units_counted(all_rows - output->rows, "more row").text);
}

void output_drawing(struct output *output, const struct buffer *lines)
{
	if (output->format != FORMAT_TABLE)
		return;
	end_rows(output);
	if (lines->length)
		buffer_append(&output->pending, lines->data, lines->length);
	output->pending.failed |= lines->failed;
}

static void begin_member(struct output *output, const char *key)
{
	end_rows(output);
	text_append_format(&output->pending, ",\n \"%s\": ", key);
}

void output_object(struct output *output, const char *key, const struct output_column *columns,
		   const struct cell *cells, size_t count)
{
	if (output->format != FORMAT_JSON)
		return;
	begin_member(output, key);
	json_append_object(&output->pending, columns, cells, count);
}

static void remark_on_left_out(struct output *output)
{
	struct buffer constant = {0};
	struct buffer varied = {0};
	table_format_left_out(output->table, true, &constant);
	table_format_left_out(output->table, false, &varied);
	if (constant.length)
		output_remark(output, "%s: %s.", output->rows > 1 ? "In every row" : "In this row",
			      text_finish(&constant));
	if (varied.length)
		output_remark(output, "No room for %s: see --format csv.", text_finish(&varied));
	output->pending.failed |= constant.failed || varied.failed;
	buffer_release(&constant);
	buffer_release(&varied);
}

enum ending {
	ENDING_FULL,
	ENDING_BRIEF,
	ENDING_TERSE,
};

static void finish_table(struct output *output, const Kprof__Coverage *coverage, enum ending ending)
{
	struct buffer text = {0};
	end_rows(output);
	if (output->table && output->rows && ending != ENDING_TERSE)
		remark_on_left_out(output);
	if (coverage &&
	    (ending == ENDING_FULL || (ending == ENDING_TERSE && coverage_has_losses(coverage)))) {
		coverage_describe(&text, coverage);
		output_remark(output, "Coverage: %s", text_finish(&text));
	}
	for (size_t i = 0; coverage && i < coverage->n_caveats; i++)
		output_remark(output, "Warning: %s", coverage->caveats[i]->text);
	output->pending.failed |= text.failed;
	buffer_release(&text);
}

static void finish_json(struct output *output, const Kprof__Coverage *coverage)
{
	begin_member(output, "coverage");
	if (coverage)
		coverage_append_json(&output->pending, coverage);
	else
		text_append(&output->pending, "null");
	text_append(&output->pending, "}\n");
}

static int finish(struct output *output, const Kprof__Coverage *coverage, enum ending ending)
{
	if (output->format == FORMAT_TABLE)
		finish_table(output, coverage, ending);
	if (output->format == FORMAT_JSON)
		finish_json(output, coverage);
	int status = write_pending(output);
	if (output->format == FORMAT_CSV && coverage)
		coverage_print_notes(coverage);
	return status;
}

int output_finish(struct output *output, const Kprof__Coverage *coverage)
{
	return finish(output, coverage, ENDING_FULL);
}

int output_finish_briefly(struct output *output, const Kprof__Coverage *coverage)
{
	return finish(output, coverage, ENDING_BRIEF);
}

int output_finish_tersely(struct output *output, const Kprof__Coverage *coverage)
{
	return finish(output, coverage, ENDING_TERSE);
}

void output_release(struct output *output)
{
	table_free(output->table);
	buffer_release(&output->pending);
	*output = (struct output){0};
}
