/*
 * Hands a request to a daemon that may not be running. A connection proves nothing, since systemd
 * keeps the socket open without one. A running daemon reads a request at once, however long its
 * answer then takes, so what is timed is how long the request lies unread.
 */
#pragma once

#include <stdbool.h>

#include "proto/control.pb-c.h"

#define HANDOVER_TIMEOUT_MS 10000

/*
 * Sends the request. Returns -EHOSTDOWN if it would change something and nobody reads it in time.
 * It is then incomplete, so a daemon that starts later does not carry it out. A timeout of -1 is
 * none.
 */
int handover_send(int fd, const Kprof__Request *request, int timeout_ms);

/* Returns whether the other end has yet to read some of what was sent. */
bool handover_is_unread(int fd);

/* Returns a constant text that gives the likely cause of an unread request, and what to do. */
const char *handover_advice(int fd);
