/* `kprofctl fleet nodes`: each node's version, policy, lag and errors. */
#pragma once

#include "tools/kprofctl/cli/invocation.h"

/* Asks the fleet and prints the answer. Returns an exit status, and prints any error. */
int fleet_nodes_show(const struct invocation *invocation);
