/* Reads and changes a node's policy in its files, for when its daemon is down or stuck. */
#pragma once

#include "proto/control.pb-c.h"
#include "tools/kprofctl/cli/filter_list.h"

/*
 * Returns whether the daemon in `dir` answers within a few seconds. It prints nothing. A change is
 * sent only after this, since one that waited in a socket could undo a later one.
 */
bool policy_files_daemon_answers(const char *dir);

/*
 * Makes the change, if `wanted` has one, and sets *out to the policy. The caller frees it. For a
 * change, root becomes the owner of `dir` for good. Reports any error and returns an exit status.
 */
int policy_files_ask(const char *dir, Kprof__PolicyRequest *wanted,
		     const struct filter_list *filters, Kprof__Policy **out);
