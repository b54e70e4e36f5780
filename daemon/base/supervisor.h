/*
 * Talks to systemd, if it started this process. Otherwise libsystemd is not loaded, and these
 * functions do nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/util/failure.h"

/* The descriptors that systemd passes are numbered from this one. */
#define SUPERVISOR_FIRST_SOCKET 3

/* Loads libsystemd if it is needed, or returns -ELIBACC. Call this before the other functions. */
int supervisor_set_up(struct failure *failure);
/* Sends systemd a state such as "READY=1". */
void supervisor_notify(const char *state);
/* Returns how long systemd waits for a "WATCHDOG=1", or 0 if there is no watchdog. */
uint64_t supervisor_watchdog_us(void);
/* Returns how many descriptors systemd passed. The first call takes them from the environment. */
int supervisor_take_sockets(void);
/* Returns whether a descriptor that systemd passed is a listening Unix stream socket. */
bool supervisor_passed_listener(int fd);
