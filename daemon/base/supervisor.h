/* systemd, if it started this process. libsystemd is loaded only then. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/util/failure.h"

#define SUPERVISOR_FIRST_SOCKET 3

/* Call before the others. */
int supervisor_set_up(struct failure *failure);
void supervisor_notify(const char *state);
/* 0 if there is no watchdog. */
uint64_t supervisor_watchdog_us(void);
/* How many descriptors were passed. Only the first call finds them. */
int supervisor_take_sockets(void);
/* Whether one of them is a Unix stream socket that listens. */
bool supervisor_passed_listener(int fd);
