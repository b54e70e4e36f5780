/*
 * The rows of one INSERT. Each value is written with the name of its column, and the statement
 * lists the names that the first row had. So no list of columns has to be kept in step with the
 * code, and the table may have more columns than are written, in any order.
 */
#pragma once

#include "daemon/fleet/client/row_binary.h"

#define INSERT_MAX_COLUMNS 64

/* A zeroed insert has no rows. Every row must have the same columns in the same sequence. */
struct insert {
	/* The values, as RowBinary. Its `failed` is also set if a row's columns are not the
	 * first's. */
	struct buffer values;
	/* For each value, this holds its offset in `values` as a size_t. */
	struct buffer starts;
	const char *names[INSERT_MAX_COLUMNS];
	size_t column_count;
	size_t row_count;
	size_t next_column;
};

/* Begins a column, and returns the buffer to which its one value must go. `name` is borrowed. */
struct buffer *insert_column(struct insert *rows, const char *name);
/* Ends a row. It must be called after the last column of each. */
void insert_end_row(struct insert *rows);
/* Takes the columns whose flag is false out of all rows. No more rows may then be added. */
void insert_keep_columns(struct insert *rows, const bool keep[INSERT_MAX_COLUMNS]);
/* Frees the rows, and leaves an empty insert. */
void insert_release(struct insert *rows);

/* Writes a column of type UInt8. */
static inline void insert_byte(struct insert *rows, const char *name, unsigned value)
{
	row_add_byte(insert_column(rows, name), value);
}

/* Writes a column of type UInt64 or Int64. */
static inline void insert_number(struct insert *rows, const char *name, uint64_t value)
{
	row_add_number(insert_column(rows, name), value);
}

/* Writes a column of type String. NULL is written as an empty text. */
static inline void insert_text(struct insert *rows, const char *name, const char *text)
{
	row_add_text(insert_column(rows, name), text);
}

/* Writes an array whose `count` items are in `items` as RowBinary, and releases that buffer. */
void insert_array(struct insert *rows, const char *name, size_t count, struct buffer *items);
