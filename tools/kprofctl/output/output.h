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

/* Callers may read `rows`, `format` and `width`. The other fields are private. */
struct output {
	uint64_t rows;
	enum format format;
	FILE *stream;
	const struct output_column *columns;
	size_t column_count;
	/* A width of 0 is no limit. */
	size_t width;
	int status;
	bool rows_ended;
	struct table *table;
	struct buffer pending;
};

/*
 * Prepares an answer without writing anything. It borrows the stream and the columns. The caller
 * must call output_release, whatever happens.
 */
void output_start(struct output *output, enum format format, FILE *stream,
		  const struct output_column *columns, size_t count);

/* Does what output_start does, with a given width, for a stream that is no terminal. */
void output_start_sized(struct output *output, enum format format, FILE *stream, size_t width,
			const struct output_column *columns, size_t count);

/* Returns COLUMNS if that is set, else the terminal's width, or 0 for a file or a pipe. */
size_t output_width(FILE *stream);

/*
 * Adds a paragraph above a table, and does nothing in other formats. The text is escaped here. It
 * must come before the first row.
 */
__attribute__((format(printf, 2, 3))) void output_verdict(struct output *output, const char *format,
							  ...);

/* Adds a paragraph straight after the last one above a table, with no empty line between them. */
void output_verdict_continued(struct output *output, const char *text);

/* Writes a row, which has one cell for each column. Returns an exit status. */
int output_row(struct output *output, const struct cell *cells);

/*
 * Adds a paragraph under a table, and does nothing in other formats. The text is escaped here. No
 * row may follow.
 */
__attribute__((format(printf, 2, 3))) void output_remark(struct output *output, const char *format,
							 ...);

/* Adds a remark on how many of `all_rows` rows were not written, if there are any. */
void output_remark_on_rest(struct output *output, size_t all_rows);

/*
 * Adds lines under a table, and does nothing in other formats. The caller has escaped them and
 * fitted them to the width. No row may follow.
 */
void output_drawing(struct output *output, const struct buffer *lines);

/* Adds a member to the JSON answer, and does nothing in other formats. No row may follow. */
void output_object(struct output *output, const char *key, const struct output_column *columns,
		   const struct cell *cells, size_t count);

/*
 * Ends the answer with its coverage, and returns an exit status. With CSV, losses and warnings go
 * to stderr. `coverage` is NULL only for a command that asks no daemon.
 */
int output_finish(struct output *output, const Kprof__Coverage *coverage);

/*
 * Ends the answer of a command that changes something. Of the coverage, a table shows only the
 * warnings. Returns an exit status.
 */
int output_finish_briefly(struct output *output, const Kprof__Coverage *coverage);

/*
 * Ends an answer for a live screen. A table does not mention columns that had no room, and shows
 * the coverage only if records are missing. Returns an exit status.
 */
int output_finish_tersely(struct output *output, const Kprof__Coverage *coverage);
void output_release(struct output *output);
