/* Tells commands why the daemon cannot start. systemd keeps its sockets, so they would just wait.
 */
#pragma once

#include "proto/util/failure.h"

/*
 * Answers each client that waits on a control socket passed by systemd with EHOSTDOWN, and leaves
 * its request undone. Programs on the ingest socket keep waiting, since they resend by themselves.
 */
void failed_start_tell_clients(const struct failure *cause);
