/* A connection to ClickHouse over HTTP, and what is written to it and read from it. One thread. */
#pragma once

#include <limits.h>

#include "proto/util/buffer.h"
#include "proto/util/failure.h"

#define CLICKHOUSE_URL_BYTES 1024

/* An empty text is not set. */
struct clickhouse_settings {
	char url[CLICKHOUSE_URL_BYTES];
	/* A file that holds USER:PASSWORD. It is read for each request, so it can be replaced. */
	char credentials[PATH_MAX];
	/* A file of certificates to trust in place of the system's. */
	char ca[PATH_MAX];
};

struct clickhouse;

/* NULL, or what the URL should have been. Without libcurl, clickhouse_set_up is what fails. */
const char *clickhouse_check_url(const char *url);
/* Call once, before any other thread uses this module. */
int clickhouse_set_up(struct failure *failure);

/* Borrows its arguments. If `abandoned` says yes, a request ends with -ECANCELED. */
struct clickhouse *clickhouse_new(const struct clickhouse_settings *settings,
				  bool (*abandoned)(void *context), void *context,
				  struct failure *failure);
void clickhouse_free(struct clickhouse *server);
/* The length of the latest reply, or of as much as has come. `abandoned` may ask. */
size_t clickhouse_reply_bytes(const struct clickhouse *server);

/*
 * These three empty `sql` or `rows`, and describe a failure in the one given above. The rows of a
 * SELECT last until the next request. It changes no setting, so a read-only user can run it.
 */
int clickhouse_select(struct clickhouse *server, struct buffer *sql, struct cursor *rows);
int clickhouse_execute(struct clickhouse *server, struct buffer *sql);
/* `into` is a table with its columns. No rows make no request. 0 means that each shard has them. */
int clickhouse_insert(struct clickhouse *server, const char *into, struct buffer *rows);
/* Returns `rc`, unless that is 0 and reading has gone past the end of the rows. */
int clickhouse_check_rows(struct clickhouse *server, const struct cursor *rows, int rc);

/* Failures show in sql->failed. Text from outside goes in only through sql_add_text. */
void sql_add(struct buffer *sql, const char *format, ...) __attribute__((format(printf, 2, 3)));
void sql_add_text(struct buffer *sql, const char *text);

/* RowBinary. An array is its length as a varint, and then its items. */
static inline void row_add_byte(struct buffer *rows, unsigned value)
{
	buffer_append(rows, &(uint8_t){(uint8_t)value}, 1);
}

static inline void row_add_number(struct buffer *rows, uint64_t value)
{
	buffer_append(rows, &value, sizeof(value));
}

static inline void row_add_real(struct buffer *rows, double value)
{
	buffer_append(rows, &value, sizeof(value));
}

void row_add_numbers(struct buffer *rows, const uint64_t *values, size_t count);
/* NULL is written as an empty text. */
void row_add_text(struct buffer *rows, const char *text);

static inline bool rows_remain(const struct cursor *rows)
{
	return rows->remaining && !rows->failed;
}

unsigned row_take_byte(struct cursor *rows);
uint64_t row_take_number(struct cursor *rows);
double row_take_real(struct cursor *rows);
/* A text, or an array whose items have one size. */
struct cursor row_take_array(struct cursor *rows, size_t item_bytes);
/* An array of texts or of such arrays, which are then taken from it one by one. */
struct cursor row_take_arrays(struct cursor *rows, size_t item_bytes);
/* A new string of valid UTF-8. NULL: out of memory. */
char *row_take_text(struct cursor *rows);
