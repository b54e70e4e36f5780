/* Checks a request and has it answered. For a control connection's own thread. */
#pragma once

#include "daemon/query/services.h"
#include "proto/buffer.h"

/* Sends the answer or an error. Fails only if the connection is of no more use. */
int request_answer(const struct services *services, const struct peer *peer, int fd,
		   struct cursor payload);
