/*
 * The connections of control.sock. Each has a thread of its own, so a slow question or a slow
 * reader holds up nobody else. These functions are for the loop's thread.
 */
#pragma once

#include "daemon/control/backends.h"

struct control;

/* Returns a new set of connections that borrows both arguments, or NULL if memory ran out. */
struct control *control_new(const struct backends *backends, struct loop_queue *loop_queue);
/* Serves a client, or refuses it if there are too many. Either way it takes over `fd`. */
void control_accept(struct control *control, int fd, const struct peer *peer);

/* Hangs up on every client. Their threads end soon after. `control` may be NULL. */
void control_stop(struct control *control);
/* Returns whether some client's thread has not been joined yet. `control` may be NULL. */
bool control_is_busy(const struct control *control);
/* Frees it, which is allowed only once it is no longer busy. `control` may be NULL. */
void control_free(struct control *control);
