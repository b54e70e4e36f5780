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
	buffer_append(&rows->starts, &rows->values.length, sizeof(size_t));
	rows->values.failed |= rows->starts.failed;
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

void insert_keep_columns(struct insert *rows, const bool keep[INSERT_MAX_COLUMNS])
{
	if (rows->values.failed)
		return;
	const size_t *starts = (const size_t *)rows->starts.data;
	size_t value_count = rows->starts.length / sizeof(size_t);
	size_t length = 0;
	for (size_t i = 0; i < value_count; i++) {
		if (!keep[i % rows->column_count])
			continue;
		size_t bytes =
			(i + 1 < value_count ? starts[i + 1] : rows->values.length) - starts[i];
		memmove(rows->values.data + length, rows->values.data + starts[i], bytes);
		length += bytes;
	}
	rows->values.length = length;
	buffer_release(&rows->starts);

	size_t kept = 0;
	for (size_t i = 0; i < rows->column_count; i++)
		if (keep[i])
			rows->names[kept++] = rows->names[i];
	rows->column_count = kept;
}

void insert_release(struct insert *rows)
{
	buffer_release(&rows->starts);
	buffer_release(&rows->values);
	*rows = (struct insert){0};
}
