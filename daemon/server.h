/* The daemon as a whole, from its start to its exit. */
#pragma once

#include "daemon/config.h"

/*
 * Runs the daemon. It returns once it has been told to stop and has committed what it had, or if it
 * cannot start.
 */
int server_run(const struct flags *flags, const struct config *config, struct failure *failure);
