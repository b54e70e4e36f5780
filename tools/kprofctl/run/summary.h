/* Prints the summary of `kprofctl run` once the program has ended. */
#pragma once

#include "tools/kprofctl/client/session.h"

/*
 * Prints on stderr the top kernels of the sources with that "key=value", or why there are none.
 * Returns whether there were any.
 */
bool summary_print(struct session *session, const char *label);
