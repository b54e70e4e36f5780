/*
 * One SQLite connection, for one thread, with its statements kept prepared.
 *
 * Errors stick: after one, every call does nothing and every query has no rows, until
 * db_rollback. So a run of statements needs one check, at its end.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/util/buffer.h"
#include "proto/util/failure.h"

/* A connection waits this long for another daemon's transaction. */
#define DB_BUSY_TIMEOUT_MS 10000

struct db {
	sqlite3 *handle;
	struct statement *statements;
	/* This is the sticky error. -EUCLEAN means a damaged file. */
	struct failure failure;
	/* Damage to the pages of a single block is an error too, since the file can be rebuilt. */
	bool strict;
};

/* Text and blobs are borrowed until the statement has run to its end. */
struct db_argument {
	int type;
	int64_t integer;
	const void *data;
	size_t bytes;
};

#define DB_INT(value)                                               \
	{                                                           \
		.type = SQLITE_INTEGER, .integer = (int64_t)(value) \
	}
#define DB_TEXT(text)                               \
	{                                           \
		.type = SQLITE_TEXT, .data = (text) \
	}
#define DB_BLOB(pointer, length)                                          \
	{                                                                 \
		.type = SQLITE_BLOB, .data = (pointer), .bytes = (length) \
	}
#define DB_OPTIONAL(known, value)                                                           \
	{                                                                                   \
		.type = (known) ? SQLITE_INTEGER : SQLITE_NULL, .integer = (int64_t)(value) \
	}

/* Parameter N is element N, as in SQL. The text must be a literal: its address is its key. */
#define DB_ARGUMENTS(...) ((const struct db_argument[]){{0}, ##__VA_ARGS__})
#define DB_QUERY(db, sql, ...) db_query(db, sql, DB_ARGUMENTS(__VA_ARGS__))
/* Runs a statement to its end. Returns the sticky error. */
#define DB_RUN(db, sql, ...) db_run(db, DB_QUERY(db, sql, ##__VA_ARGS__))
/* Returns the first column of the first row, or 0 if that is NULL or there is no row. */
#define DB_VALUE(db, sql, ...) db_value(db, DB_QUERY(db, sql, ##__VA_ARGS__))

/* Opens a connection with SQLite's flags. Call db_close also after a failure. */
int db_open(struct db *db, const char *name, int flags);
void db_close(struct db *db);

/*
 * Returns the statement, reset and bound, which the connection owns. It is NULL after a failure,
 * which db_row accepts.
 */
sqlite3_stmt *db_query(struct db *db, const char *sql, const struct db_argument *arguments);
/* Steps to the next row. A query that is left before its end needs sqlite3_reset. */
bool db_row(struct db *db, sqlite3_stmt *query);
int db_run(struct db *db, sqlite3_stmt *query);
int64_t db_value(struct db *db, sqlite3_stmt *query);
/* Formats and runs several statements, which are not kept prepared. Returns the sticky error. */
int db_script(struct db *db, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns the number of rows that the last statement changed, or 0 after a failure. */
int db_changes(const struct db *db);
/* Makes a negative code sticky, as if a statement had failed. Returns the sticky error. */
int db_check(struct db *db, int code);
/* Ends any transaction and any query, and forgets the error. */
void db_rollback(struct db *db);

static inline uint64_t db_unsigned(sqlite3_stmt *query, int column)
{
	return (uint64_t)sqlite3_column_int64(query, column);
}

/*
 * Returns a column's text, which is valid until the next step. Returns NULL if the value is NULL or
 * memory runs out.
 */
const char *db_text(struct db *db, sqlite3_stmt *query, int column);
/* Returns a cursor on a column's bytes, which are valid until the next step. */
struct cursor db_blob(struct db *db, sqlite3_stmt *query, int column);
