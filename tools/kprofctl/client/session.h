/* Connects a command to a daemon: a running one, or a private one for a file or a fleet. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "proto/control.pb-c.h"
#include "tools/kprofctl/cli/invocation.h"

enum session_mode {
	/* The command never writes to a file. */
	SESSION_READ,
	/* It only reads, too, and makes one answer of several requests that follow each other. */
	SESSION_ANALYSE,
	/* The command writes to a file that exists. */
	SESSION_CHANGE,
	/* The command may create the file. Of a running daemon it needs only the ingest socket. */
	SESSION_INGEST,
	/* The command needs a running daemon. */
	SESSION_LIVE,
	/* The command needs a running daemon or --clickhouse. */
	SESSION_FLEET,
};

struct session {
	/* It is borrowed from session_open. */
	const struct invocation *invocation;
	/* This is the absolute path of the socket folder, for sockets_connect and KPROF_DIR. */
	char dir[PATH_MAX];
	/* This is the file or the URL of a private daemon, or NULL for a running daemon. */
	const char *db;
	/* Requests are for the fleet, because of --fleet or --clickhouse. */
	bool fleet;
	/* The command could be given a file in place of a daemon. */
	bool takes_db;
	/* A request fails after this long without data. It starts as -1: the answer may then take
	 * any time, provided that the daemon reads the request (see handover.h). */
	int timeout_ms;
	/* Input on stdin or a signal ends the wait for an answer, with STATUS_INTERRUPTED. */
	bool yields_to_input;
	/* A request that the daemon does not know ends silently, with STATUS_UNKNOWN_REQUEST. */
	bool has_fallback;
	/* SESSION_ANALYSE sets these for the fleet. Only one thread may use the early requests. */
	uint64_t command_id;
	struct early_requests *early;
	/*
	 * Threads that use the session at once set this, and have no early requests. Each request
	 * holds the lock for reading. One that found no room holds it for writing, to be sent
	 * alone.
	 */
	pthread_rwlock_t *of_threads;
	/* session_ahead sets this. */
	bool asks_ahead;
	/* A request that finds no room ends silently, with STATUS_CROWDED_OUT. */
	bool is_crowded;
};

/*
 * Chooses a daemon from the flags, KPROF_DIR and ./kprof.db, and starts a private one if needed.
 * Reports any error and returns an exit status. After a failure there is nothing to close.
 */
int session_open(const struct invocation *invocation, enum session_mode mode,
		 struct session *session);

/*
 * Stops the session's private daemon, if it has one. Returns `status`, unless that is STATUS_OK and
 * the daemon failed.
 */
int session_close(struct session *session, int status);

/*
 * Receives each reply in turn; the last one has the coverage. It may take ownership of a reply by
 * setting *reply to NULL. Any status but STATUS_OK ends the request, and session_request returns
 * it.
 */
typedef int session_reply_fn(void *context, Kprof__Reply **reply);

/*
 * Sets the request's version and filters, sends it on a new connection and passes each reply to
 * `take`. Reports any error and returns an exit status.
 */
int session_request(const struct session *session, Kprof__Request *request,
		    const struct filter_list *filters, session_reply_fn *take, void *context);

/*
 * Returns a session for saying what will be asked for. A request in it returns STATUS_ASKED_AHEAD
 * at once, and so a function that fetches something leaves its result empty. If the original
 * session has early requests, the daemon begins the work, and each equal request there gets that
 * answer.
 */
static inline struct session session_ahead(const struct session *session)
{
	struct session ahead = *session;
	ahead.asks_ahead = true;
	return ahead;
}

/* Returns a constant text that says what to do about a connect that failed with that errno. */
const char *session_advice(int rc);

/* Returns whether dir/name exists. A path that cannot be examined counts as existing. */
bool session_socket_exists(const char *dir, const char *name);
