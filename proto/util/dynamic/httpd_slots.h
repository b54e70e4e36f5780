/*
 * Keeps room in an HTTP server: past a limit, a new connection takes the place of an old one. Any
 * thread may call these functions.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "proto/util/dynamic/httpd.h"

/* Set the limits, and the lock to PTHREAD_MUTEX_INITIALIZER. */
struct httpd_slots {
	unsigned most;
	unsigned most_per_address;
	pthread_mutex_t lock;
	/* The connection that has gone longest without a request comes first. */
	struct httpd_slot *list;
};

/* These are options for start_daemon. The library's own limit leaves room for those that are
 * closing. */
#define HTTPD_SLOTS_OPTIONS(slots)                                                    \
	MHD_OPTION_CONNECTION_LIMIT, 2 * (slots)->most, MHD_OPTION_NOTIFY_CONNECTION, \
		httpd_slots_notify, (slots)

/* The library calls this when a connection starts and when it has closed. */
void httpd_slots_notify(void *slots, struct MHD_Connection *connection, void **slot,
			enum MHD_ConnectionNotificationCode code);
/* Says that the connection's answer is being worked out, or no longer. Such a one gives way last.
 */
void httpd_slots_set_busy(struct MHD_Connection *connection, bool busy);
