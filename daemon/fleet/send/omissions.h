/*
 * Remembers that a node has sent to tables which lacked some of its columns, so that it sends that
 * data again once `fleet init` has added them. The notes are rows of kprof.holes, and so outlast
 * the daemon.
 */
#pragma once

#include "daemon/fleet/client/clickhouse.h"

/* Notes that what the node sends after its heartbeat of since_ns is not whole. */
int omissions_open(struct clickhouse *server, uint64_t node, uint64_t since_ns);
/* Returns 1 and the earliest time of the node's open notes, 0 if it has none, or an error. */
int omissions_find(struct clickhouse *server, uint64_t node, uint64_t *since_ns);
/* Closes all of the node's notes. */
int omissions_close(struct clickhouse *server, uint64_t node);
