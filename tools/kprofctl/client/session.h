/* The daemon that a command talks to: a running one, or a private one for a file. */
#pragma once

#include <limits.h>

#include "proto/control.pb-c.h"
#include "tools/kprofctl/cli/invocation.h"

#define SESSION_DEFAULT_DB "./kprof.db"

enum session_mode {
	SESSION_READ,   /* never writes to a file */
	SESSION_CHANGE, /* writes to a file that exists */
	SESSION_INGEST, /* creates the file; of a running daemon the ingest socket is enough */
	SESSION_LIVE,   /* only a running daemon will do */
	SESSION_FLEET,  /* likewise, or --clickhouse */
};

struct session {
	/* The absolute path of the socket folder, for sockets_connect and KPROF_DIR. */
	char dir[PATH_MAX];
	/* The file or the URL of a private daemon, or NULL for a running one. */
	const char *db;
	/* Requests are for the fleet. */
	bool fleet;
	/* How long a request may go without a sign of life. Starts as -1, which is for ever. */
	int timeout_ms;
	/* Input on stdin or a signal ends the wait for an answer, with STATUS_INTERRUPTED. */
	bool yields_to_input;
};

/* Follows the flags, KPROF_DIR and ./kprof.db. After a failure there is nothing to close. */
int session_open(const struct invocation *invocation, enum session_mode mode,
		 struct session *session);
/* Stops a private daemon. Returns `status`, or a failure if that is STATUS_OK and this was not. */
int session_close(struct session *session, int status);

/*
 * Gets each reply in turn; the last has coverage. It may keep the reply by setting *reply to NULL.
 * Any status but STATUS_OK ends the request, and is returned.
 */
typedef int session_reply_fn(void *context, Kprof__Reply **reply);

/* Sets the request's version and filters, and sends it on a connection of its own. Reports. */
int session_request(const struct session *session, Kprof__Request *request,
		    const struct filter_list *filters, session_reply_fn *take, void *context);

/* What to do about a failed connect, from its negative errno. */
const char *session_advice(int rc);
/* Whether dir/name is there. What cannot be looked at counts as there. */
bool session_socket_exists(const char *dir, const char *name);
