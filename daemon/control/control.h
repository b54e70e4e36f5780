/*
 * The connections of control.sock. Each has a thread of its own, so a slow question or a slow
 * reader holds up nobody else. These functions are for the loop's thread.
 */
#pragma once

#include "daemon/control/backends.h"

struct control;

/* Borrows both. NULL: out of memory. */
struct control *control_new(const struct backends *backends, struct loop_queue *loop_queue);
/* Takes over the descriptor. */
void control_accept(struct control *control, int fd, const struct peer *peer);

/* These three take NULL. control_stop hangs up on every client; free once it is no longer busy. */
void control_stop(struct control *control);
bool control_is_busy(const struct control *control);
void control_free(struct control *control);
