/* The command that splits idle time by its causes. */
#pragma once

#include "daemon/query/answer/answer.h"

/*
 * Sends what answer_busy sends for each process on each GPU, and the causes of their idle time. It
 * does not send the coverage that ends the answer. Returns 0 or a negative errno.
 */
int answer_idle(struct answer *answer);
