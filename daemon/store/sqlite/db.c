/* Wraps an SQLite connection: it caches statements, binds arguments and keeps the first error. */
#include "daemon/store/sqlite/db.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/util/hash.h"

struct statement {
	const char *sql;
	sqlite3_stmt *prepared;
	UT_hash_handle hh;
};

static int translate(int result)
{
	switch (result == SQLITE_IOERR_NOMEM ? SQLITE_NOMEM : result & 0xff) {
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_BUSY:
	case SQLITE_LOCKED:
		return -EBUSY;
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return -EUCLEAN;
	case SQLITE_READONLY:
	case SQLITE_PERM:
		return -EACCES;
	case SQLITE_INTERRUPT:
		return -ECANCELED;
	default:
		return -EIO;
	}
}

static int note_result(struct db *db, int result)
{
	if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
		return db->failure.code;

	int code = translate(result);
	int cause = code == -EIO && db->handle ? sqlite3_system_errno(db->handle) : 0;
	const char *message = db->handle ? sqlite3_errmsg(db->handle) : sqlite3_errstr(result);
	char text[128];
	if (cause)
		failure_set(&db->failure, code, "%s (%s)", message,
			    strerror_r(cause, text, sizeof(text)));
	else
		failure_set(&db->failure, code, "%s", message);
	return db->failure.code;
}

int db_check(struct db *db, int code)
{
	failure_from_code(&db->failure, code);
	return db->failure.code;
}

int db_open(struct db *db, const char *name, int flags)
{
	*db = (struct db){0};
	flags |= SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE;
	if (note_result(db, sqlite3_open_v2(name, &db->handle, flags, NULL)) == 0)
		sqlite3_busy_timeout(db->handle, DB_BUSY_TIMEOUT_MS);
	return db->failure.code;
}

static void statement_free(struct statement *statement)
{
	sqlite3_finalize(statement->prepared);
	free(statement);
}

void db_close(struct db *db)
{
	HASH_RELEASE(db->statements, statement_free);
	sqlite3_close(db->handle);
	db->handle = NULL;
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
	struct statement *statement;
	HASH_FIND_PTR(db->statements, &sql, statement);
	if (statement)
		return statement->prepared;

	statement = calloc(1, sizeof(*statement));
	if (!statement) {
		db_check(db, -ENOMEM);
		return NULL;
	}
	statement->sql = sql;
	if (note_result(db, sqlite3_prepare_v2(db->handle, sql, -1, &statement->prepared, NULL)) ==
	    0)
		HASH_ADD_PTR(db->statements, sql, statement);
	if (HASH_ADDED(statement))
		return statement->prepared;
	db_check(db, -ENOMEM);
	statement_free(statement);
	return NULL;
}

static int bind_argument(sqlite3_stmt *query, int index, const struct db_argument *argument)
{
	switch (argument->type) {
	case SQLITE_INTEGER:
		return sqlite3_bind_int64(query, index, argument->integer);
	case SQLITE_TEXT:
		return sqlite3_bind_text(query, index, argument->data, -1, SQLITE_STATIC);
	case SQLITE_BLOB:
		return sqlite3_bind_blob64(query, index, argument->data, argument->bytes,
					   SQLITE_STATIC);
	default:
		return sqlite3_bind_null(query, index);
	}
}

sqlite3_stmt *db_query(struct db *db, const char *sql, const struct db_argument *arguments)
{
	sqlite3_stmt *query = db->failure.code ? NULL : prepare(db, sql);
	if (!query)
		return NULL;
	sqlite3_reset(query);
	int count = sqlite3_bind_parameter_count(query);
	for (int index = 1; index <= count; index++)
		note_result(db, bind_argument(query, index, &arguments[index]));
	return query;
}

bool db_row(struct db *db, sqlite3_stmt *query)
{
	if (!db->failure.code) {
		int result = sqlite3_step(query);
		if (result == SQLITE_ROW)
			return true;
		note_result(db, result);
	}
	sqlite3_reset(query);
	return false;
}

int db_run(struct db *db, sqlite3_stmt *query)
{
	while (db_row(db, query))
		continue;
	return db->failure.code;
}

int64_t db_value(struct db *db, sqlite3_stmt *query)
{
	if (!db_row(db, query))
		return 0;
	int64_t value = sqlite3_column_int64(query, 0);
	note_result(db, sqlite3_reset(query));
	return value;
}

int db_script(struct db *db, const char *format, ...)
{
	if (db->failure.code)
		return db->failure.code;
	char *script;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&script, format, arguments);
	va_end(arguments);
	if (length < 0)
		return db_check(db, -ENOMEM);
	note_result(db, sqlite3_exec(db->handle, script, NULL, NULL, NULL));
	free(script);
	return db->failure.code;
}

int db_changes(const struct db *db)
{
	return db->failure.code ? 0 : sqlite3_changes(db->handle);
}

void db_rollback(struct db *db)
{
	db->failure = (struct failure){0};
	if (!db->handle)
		return;
	for (struct statement *statement = db->statements; statement;
	     statement = statement->hh.next)
		sqlite3_reset(statement->prepared);
	if (!sqlite3_get_autocommit(db->handle))
		sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
}

/* SQLite gives NULL both for no value and for no memory. */
static void check_column(struct db *db, const void *value)
{
	if (!value && sqlite3_errcode(db->handle) == SQLITE_NOMEM)
		db_check(db, -ENOMEM);
}

const char *db_text(struct db *db, sqlite3_stmt *query, int column)
{
	const char *text = (const char *)sqlite3_column_text(query, column);
	check_column(db, text);
	return text;
}

struct cursor db_blob(struct db *db, sqlite3_stmt *query, int column)
{
	const uint8_t *data = sqlite3_column_blob(query, column);
	check_column(db, data);
	return (struct cursor){.data = data,
			       .remaining = data ? (size_t)sqlite3_column_bytes(query, column) : 0};
}
