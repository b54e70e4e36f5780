/*
 * A connection to ClickHouse over HTTP, for one thread at a time. A request returns 0 or a negative
 * errno, and describes a failure in the struct that clickhouse_new was given.
 */
#pragma once

#include <limits.h>

#include "daemon/fleet/client/insert.h"
#include "daemon/fleet/client/select.h"
#include "proto/util/failure.h"

#define CLICKHOUSE_URL_BYTES 1024

/* A setting that is not given is an empty text. */
struct clickhouse_settings {
	char url[CLICKHOUSE_URL_BYTES];
	/* A file that holds USER:PASSWORD. It is read for each request, so it can be replaced. */
	char credentials[PATH_MAX];
	/* A file of certificates to trust in place of the system's. */
	char ca[PATH_MAX];
};

struct clickhouse;

/*
 * Returns NULL for a good URL, and otherwise says what it should have been. Without libcurl every
 * URL passes, and clickhouse_set_up fails instead.
 */
const char *clickhouse_check_url(const char *url);
/* Loads libcurl. Call it once, before any other thread uses this module. */
int clickhouse_set_up(struct failure *failure);

/*
 * Returns a connection that borrows its arguments, or NULL if memory ran out. `abandoned` is called
 * while a request waits, and if it returns true, the request ends with -ECANCELED.
 */
struct clickhouse *clickhouse_new(const struct clickhouse_settings *settings,
				  bool (*abandoned)(void *context), void *context,
				  struct failure *failure);
void clickhouse_free(struct clickhouse *server);
/* Returns how much of the latest reply has arrived. The `abandoned` callback may call this. */
size_t clickhouse_reply_bytes(const struct clickhouse *server);

/*
 * Sends the statement and empties it. The rows in *result last until the next request, and there
 * are none after a failure. It changes no setting, so a read-only user can run it.
 */
int clickhouse_select(struct clickhouse *server, struct select *select, struct result *result);
/* Sends a statement that returns no rows, and empties `sql`. */
int clickhouse_execute(struct clickhouse *server, struct buffer *sql);
/*
 * Sends the rows to a table, naming their columns, and empties `rows`. Returns 0 once every shard
 * has its rows. If there are none, no request is made.
 */
int clickhouse_insert(struct clickhouse *server, const char *table, struct insert *rows);
/* Returns `rc`, unless that is 0 or -EBADMSG and the rows were malformed, which it then reports. */
int clickhouse_check_rows(struct clickhouse *server, const struct result *result, int rc);
