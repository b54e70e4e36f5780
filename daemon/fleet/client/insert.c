/* Keeps the names of an INSERT's columns, and checks each later row against them. */
#include "daemon/fleet/client/insert.h"

#include <string.h>

struct buffer *insert_column(struct insert *rows, const char *name)
{
	size_t column = rows->next_column++;
	if (rows->row_count == 0 && column < INSERT_MAX_COLUMNS)
		rows->names[rows->column_count++] = name;
	else if (column >= rows->column_count || strcmp(rows->names[column], name) != 0)
		rows->values.failed = true;
	return &rows->values;
}

void insert_end_row(struct insert *rows)
{
	rows->values.failed |= rows->next_column != rows->column_count;
	rows->next_column = 0;
	rows->row_count++;
}

void insert_array(struct insert *rows, const char *name, size_t count, struct buffer *items)
{
	struct buffer *values = insert_column(rows, name);
	buffer_append_varint(values, count);
	if (items->length)
		buffer_append(values, items->data, items->length);
	values->failed |= items->failed;
	buffer_release(items);
}

void insert_release(struct insert *rows)
{
	buffer_release(&rows->values);
	*rows = (struct insert){0};
}
