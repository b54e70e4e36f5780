/* Checks a request and has it answered. For a control connection's own thread. */
#pragma once

#include <stdatomic.h>

#include "daemon/control/backends.h"
#include "daemon/query/answer/replies.h"
#include "proto/util/buffer.h"

/*
 * Sends the answer or an error through `replies`, which is empty. Fails only if the connection is
 * of no more use. `user_bytes` counts the memory of all the peer's user's answers.
 */
int request_answer(const struct backends *backends, const struct peer *peer,
		   atomic_size_t *user_bytes, struct replies replies, struct cursor payload);
