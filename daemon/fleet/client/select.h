/*
 * A SELECT and its result. Each column is declared with a name and a type as the statement is
 * written, and is read by that name, in any sequence. The names never reach the server: an alias
 * would hide a table's column of the same name, and ClickHouse 18.16 has no binary format that
 * returns names.
 */
#pragma once

#include "daemon/fleet/client/row_binary.h"
#include "daemon/fleet/client/sql.h"

#define SELECT_MAX_COLUMNS 48
#define SELECT_LIKELY_COLUMNS 256

enum sql_type {
	SQL_BYTE,
	/* UInt64 or Int64. */
	SQL_NUMBER,
	SQL_REAL,
	/* A String, or an array of UInt8. */
	SQL_TEXT,
	SQL_TEXTS,
	SQL_NUMBERS,
	SQL_NUMBER_ARRAYS,
	/* Two expressions that are both eight bytes wide, such as the two ends of a window. */
	SQL_PAIR,
	/* What sumMap gives: an array of keys, which are UInt16 or UInt64, and one of values. */
	SQL_MAP_16,
	SQL_MAP_64,
};

struct select_columns {
	size_t count;
	const char *names[SELECT_MAX_COLUMNS];
	enum sql_type types[SELECT_MAX_COLUMNS];
};

/* A zeroed select is empty. Declare its columns, and then append FROM and the rest to `sql`. */
struct select {
	struct buffer sql;
	struct select_columns columns;
	/* The reply may be one that the same command got a moment ago: see clickhouse_share. */
	bool may_share;
	/*
	 * If this is not 0, the shared reply may be that of another statement with the same topic
	 * and columns. The caller must then notice if rows are missing, and ask again for itself.
	 */
	uint64_t topic;
};

/* Selects a table's column under its own name. All names are borrowed until the result is read. */
void select_column(struct select *select, const char *name, enum sql_type type);
/* Selects an expression, formatted as by printf. More of it may then be appended to select->sql. */
void select_value(struct select *select, const char *name, enum sql_type type, const char *format,
		  ...) __attribute__((format(printf, 4, 5)));

/* The rows of a reply, one of which is current. It borrows the reply's bytes, and may be copied. */
struct result {
	struct select_columns columns;
	/* The rows after the current one. Its `failed` is set by a malformed row or a wrong name.
	 */
	struct cursor rest;
	/* Each value of the current row ends where the next one starts. */
	const uint8_t *starts[SELECT_MAX_COLUMNS + 1];
	/* A name is probably that of the column which is noted here, by the name's address. */
	uint8_t likely_columns[SELECT_LIKELY_COLUMNS];
	/* If the reply is a shared one, it was asked for this long ago. */
	uint64_t age_ns;
};

/* Makes the next row current. Returns false if there is none, or if it is cut short. */
bool result_next(struct result *result);
/* Returns a cursor at the current row's value of a column, which must have that name and type. */
struct cursor result_value(struct result *result, const char *name, enum sql_type type);
unsigned result_byte(struct result *result, const char *name);
uint64_t result_number(struct result *result, const char *name);
double result_real(struct result *result, const char *name);
/* Returns a cursor over the bytes of a text, or over the items of an array. */
struct cursor result_items(struct result *result, const char *name, enum sql_type type);
