/*
 * Cells as a table for people. Rows are laid out a page at a time, so memory is bounded; where a
 * page needs another layout than the one before, the headings come again.
 */
#pragma once

#include "tools/kprofctl/output/cell.h"

#define TABLE_PAGE_ROWS 4096

struct table;

/* Borrows the columns. A width of 0 is no limit. NULL: out of memory. */
struct table *table_new(const struct output_column *columns, size_t count, size_t width);
/* Copies the cells, and appends a page to `out` once it is full. A failure marks `out` as failed.
 */
void table_add_row(struct table *table, const struct cell *cells, struct buffer *out);
/* Appends the rows that are left. */
void table_flush(struct table *table, struct buffer *out);
/* Lists the columns that had no room: those that varied, or the others with their one value. */
void table_format_left_out(const struct table *table, bool constant, struct buffer *out);
void table_free(struct table *table);
