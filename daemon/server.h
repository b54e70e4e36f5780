/* The daemon's life: it puts the parts together, runs the loop, and takes them apart. */
#pragma once

#include "daemon/config.h"

/* Returns once it has been told to stop and has committed what it had. */
int server_run(const struct flags *flags, const struct config *config, struct failure *failure);
