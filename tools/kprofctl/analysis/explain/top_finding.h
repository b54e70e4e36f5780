/* Ends `kprofctl run` with the top finding of the run. */
#pragma once

#include "tools/kprofctl/client/session.h"

/*
 * Prints on stderr the top finding of the processes with that label, which is KEY=VALUE. It prints
 * nothing if the daemon cannot say, as one of release 0.1.0 cannot.
 */
void top_finding_print(const struct session *session, const struct invocation *invocation,
		       const char *label);
