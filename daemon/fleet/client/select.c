/* Declares the columns of a SELECT, and cuts each row of its reply into their values. */
#include "daemon/fleet/client/select.h"

#include <string.h>

void select_value(struct select *select, const char *name, enum sql_type type, const char *format,
		  ...)
{
	struct select_columns *columns = &select->columns;
	if (columns->count == SELECT_MAX_COLUMNS) {
		select->sql.failed = true;
		return;
	}
	sql_add(&select->sql, "%s", columns->count ? ", " : "SELECT ");
	columns->names[columns->count] = name;
	columns->types[columns->count++] = type;
	va_list arguments;
	va_start(arguments, format);
	buffer_append_format(&select->sql, format, arguments);
	va_end(arguments);
}

void select_column(struct select *select, const char *name, enum sql_type type)
{
	select_value(select, name, type, "%s", name);
}

/* Moves past one value. Returns the items if it is a text or an array, and otherwise nothing. */
static inline __attribute__((always_inline)) struct cursor take_value(struct cursor *rows,
								      enum sql_type type)
{
	switch (type) {
	case SQL_BYTE:
		row_take_byte(rows);
		break;
	case SQL_NUMBER:
	case SQL_REAL:
		row_take_number(rows);
		break;
	case SQL_PAIR:
		row_take_number(rows);
		row_take_number(rows);
		break;
	case SQL_TEXT:
		return row_take_array(rows, 1);
	case SQL_TEXTS:
		return row_take_arrays(rows, 1);
	case SQL_NUMBERS:
		return row_take_array(rows, sizeof(uint64_t));
	case SQL_NUMBER_ARRAYS:
		return row_take_arrays(rows, sizeof(uint64_t));
	case SQL_MAP_16:
	case SQL_MAP_64:
		row_take_array(rows, type == SQL_MAP_16 ? sizeof(uint16_t) : sizeof(uint64_t));
		row_take_array(rows, sizeof(uint64_t));
		break;
	}
	return (struct cursor){0};
}

bool result_next(struct result *result)
{
	if (!rows_remain(&result->rest))
		return false;
	for (size_t i = 0; i < result->columns.count; i++) {
		result->starts[i] = result->rest.data;
		take_value(&result->rest, result->columns.types[i]);
	}
	result->starts[result->columns.count] = result->rest.data;
	return !result->rest.failed;
}

/* Returns the first such column, or else their count. Equal literals mostly have one address. */
static size_t find_column(const struct select_columns *columns, const char *name,
			  enum sql_type type)
{
	for (size_t i = 0; i < columns->count; i++)
		if (columns->names[i] == name && columns->types[i] == type)
			return i;
	size_t i = 0;
	while (i < columns->count &&
	       (columns->types[i] != type || strcmp(columns->names[i], name) != 0))
		i++;
	return i;
}

struct cursor result_value(struct result *result, const char *name, enum sql_type type)
{
	uint8_t *likely = &result->likely_columns[(uintptr_t)name % SELECT_LIKELY_COLUMNS];
	size_t i = *likely;
	if (i >= result->columns.count || result->columns.names[i] != name ||
	    result->columns.types[i] != type)
		i = *likely = (uint8_t)find_column(&result->columns, name, type);
	if (i < result->columns.count)
		return (struct cursor){result->starts[i],
				       (size_t)(result->starts[i + 1] - result->starts[i]), false};
	/* A misspelt name must fail the whole answer, and not read as zero. */
	result->rest.failed = true;
	return (struct cursor){.failed = true};
}

unsigned result_byte(struct result *result, const char *name)
{
	struct cursor value = result_value(result, name, SQL_BYTE);
	return row_take_byte(&value);
}

uint64_t result_number(struct result *result, const char *name)
{
	struct cursor value = result_value(result, name, SQL_NUMBER);
	return row_take_number(&value);
}

double result_real(struct result *result, const char *name)
{
	struct cursor value = result_value(result, name, SQL_REAL);
	return row_take_real(&value);
}

struct cursor result_items(struct result *result, const char *name, enum sql_type type)
{
	struct cursor value = result_value(result, name, type);
	return take_value(&value, type);
}
