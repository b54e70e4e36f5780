/*
 * A connection to ClickHouse over HTTP, for one thread at a time. A request returns 0 or a negative
 * errno (see refusal.h), and describes a failure in the struct that clickhouse_new was given.
 */
#pragma once

#include <limits.h>

#include "daemon/fleet/client/insert.h"
#include "daemon/fleet/client/select.h"
#include "proto/util/failure.h"

#define CLICKHOUSE_URL_BYTES 4096
#define CLICKHOUSE_MAX_URLS 64

/* A setting that is not given is an empty text. */
struct clickhouse_settings {
	/* One URL, or several of the same fleet with commas between them. */
	char url[CLICKHOUSE_URL_BYTES];
	/* A file that holds USER:PASSWORD. It is read for each request, so it can be replaced. */
	char credentials[PATH_MAX];
	/* A file of certificates to trust in place of the system's. */
	char ca[PATH_MAX];
};

struct clickhouse;

/*
 * Returns NULL for a good list of URLs, and otherwise says what it should have been. Without
 * libcurl every list passes, and clickhouse_set_up fails instead.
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

/*
 * Lets statements that have may_share set take their replies from the other connections of one
 * user's command. An id of 0 shares nothing.
 */
void clickhouse_share(struct clickhouse *server, uint32_t uid, uint64_t command_id);

size_t clickhouse_url_count(const struct clickhouse *server);
/* Returns the URL to which requests go now. */
const char *clickhouse_url(const struct clickhouse *server);
/* Has clickhouse_connect try this URL and no other. */
void clickhouse_use_only(struct clickhouse *server, size_t index);
/*
 * Finds a server that answers, and reads which tables, columns and settings it has. It begins with
 * the one that was used last, or with the next if that has failed since. All requests until the
 * next call go to that server, so that they never see two replicas that differ.
 */
int clickhouse_connect(struct clickhouse *server);
/* Returns whether clickhouse_connect found something there. features_have explains the names. */
bool clickhouse_has(const struct clickhouse *server, const char *name, const char *part);

/* Returns how much of the latest reply has arrived. The `abandoned` callback may call this. */
size_t clickhouse_reply_bytes(const struct clickhouse *server);
/* Gives the last reply to the caller, who releases it. Its rows then outlast further statements. */
struct buffer clickhouse_take_reply(struct clickhouse *server);

/*
 * Sends the statement and empties it. The rows in *result last until the next request, and there
 * are none after a failure. It changes no setting, so a read-only user can run it.
 */
int clickhouse_select(struct clickhouse *server, struct select *select, struct result *result);
/* Sends a statement that returns no rows, and empties `sql`. */
int clickhouse_execute(struct clickhouse *server, struct buffer *sql);
/*
 * Sends the rows to a table, naming their columns, and empties `rows`. Returns 0 once every shard
 * has its rows. If there are none, no request is made. Columns that the server's table lacks are
 * left out, and all rows are if it lacks the table.
 */
int clickhouse_insert(struct clickhouse *server, const char *table, struct insert *rows);
/* Returns `rc`, unless that is 0 or -EBADMSG and the rows were malformed, which it then reports. */
int clickhouse_check_rows(struct clickhouse *server, const struct result *result, int rc);
