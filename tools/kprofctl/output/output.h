/*
 * Writes one answer, in any format: rows, then further facts, then coverage. Memory does not grow
 * with the rows. An answer that is not finished is not valid JSON, so it cannot pass for a whole
 * one.
 *
 * The first failure is reported and remembered, and later calls do nothing but return it.
 */
#pragma once

#include <stdio.h>

#include "proto/control.pb-c.h"
#include "tools/kprofctl/output/cell.h"
#include "tools/kprofctl/output/format.h"

#define OUTPUT_USUAL_WIDTH 80

/* The fields are private, but for reading `rows`, `format` and `width`. */
struct output {
	uint64_t rows;
	enum format format;
	FILE *stream;
	const struct output_column *columns;
	size_t column_count;
	size_t width; /* 0: no limit */
	int status;
	bool rows_ended;
	struct table *table;
	struct buffer pending;
};

/* Borrows the stream and the columns. Nothing is written yet. Release it in any case. */
void output_start(struct output *output, enum format format, FILE *stream,
		  const struct output_column *columns, size_t count);
/* Likewise, for a stream that cannot tell its width. */
void output_start_sized(struct output *output, enum format format, FILE *stream, size_t width,
			const struct output_column *columns, size_t count);
/* The width of the terminal, or COLUMNS. 0 for a file or a pipe. */
size_t output_width(FILE *stream);
/* One cell for each column. */
int output_row(struct output *output, const struct cell *cells);
/* After the rows: a paragraph under a table. Other formats leave it out. Any text is safe. */
__attribute__((format(printf, 2, 3))) void output_remark(struct output *output, const char *format,
							 ...);
/* Says how many of that many rows a limit has left out, if any. */
void output_remark_on_rest(struct output *output, size_t all_rows);
/* Likewise, but lines that are taken as they are: the caller has escaped and fitted them. */
void output_drawing(struct output *output, const struct buffer *lines);
/* After the rows: a further member of the JSON object. Other formats leave it out. */
void output_object(struct output *output, const char *key, const struct output_column *columns,
		   const struct cell *cells, size_t count);
/* With CSV, gaps and warnings go to stderr. Only what asks no daemon has no coverage. */
int output_finish(struct output *output, const Kprof__Coverage *coverage);
/* For the answer to a deed: of the coverage, a table shows only the warnings. */
int output_finish_briefly(struct output *output, const Kprof__Coverage *coverage);
/* For a screen: a table says nothing of columns with no room, nor of coverage that is whole. */
int output_finish_tersely(struct output *output, const Kprof__Coverage *coverage);
void output_release(struct output *output);
