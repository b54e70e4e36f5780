/*
 * The commands that need the running daemon, and not only its store. Each sends its replies, but
 * not the coverage that ends the answer, and returns 0 or a negative errno.
 */
#pragma once

#include "daemon/control/backends.h"
#include "daemon/query/answer/answer.h"

/* Sends the state of the daemon itself, and then that of each selected source. */
int control_answer_status(struct answer *answer, const struct backends *backends);
/* Deletes the selected sources. Returns -EROFS if the store was opened only for reading. */
int control_answer_clear(struct answer *answer, const struct backends *backends);
/* Tells the selected programs to pause, resume or flush, and sends what each one replied. */
int control_answer_order(struct answer *answer, const struct backends *backends);
/* Sends the policy. If the request changes it, running programs are told and waited for first. */
int control_answer_policy(struct answer *answer, const struct backends *backends);
/*
 * Waits until the selected sources that have ended have their steps. With `flushes`, running ones
 * get theirs too. If the store cannot be written it returns, and coverage tells what is missing.
 */
void control_await_steps(struct answer *answer, const struct backends *backends, bool flushes);
