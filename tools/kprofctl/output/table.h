/*
 * Formats cells as a table for people. Rows are laid out a page at a time, so memory is bounded.
 * The headings are repeated where a page needs another layout than the one before.
 */
#pragma once

#include "tools/kprofctl/output/cell.h"

#define TABLE_PAGE_ROWS 4096

struct table;

/*
 * Returns a new table, or NULL if memory runs out. It borrows the columns. A width of 0 is no
 * limit. The caller frees it with table_free.
 */
struct table *table_new(const struct output_column *columns, size_t count, size_t width);

/*
 * Copies the cells, and appends the page to `out` once it is full. If memory runs out, `out` is
 * marked as failed.
 */
void table_add_row(struct table *table, const struct cell *cells, struct buffer *out);

/* Appends the rows that have not been written yet. */
void table_flush(struct table *table, struct buffer *out);

/*
 * Appends the headings of the columns that had no room. With `constant` it lists those that had one
 * value in all rows, with that value; otherwise it lists those that varied.
 */
void table_format_left_out(const struct table *table, bool constant, struct buffer *out);
void table_free(struct table *table);
