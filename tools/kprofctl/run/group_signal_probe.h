/*
 * Tells a signal that was sent to this process alone from one that was sent to its whole process
 * group or control group, as a terminal's Ctrl-C and a scheduler's SIGTERM are. Nothing in the
 * signal itself says which, so an idle process in the same groups is asked whether it got one too.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct witness {
	pid_t pid; /* -1 if it could not be started */
	int fd;
};

/* Call with the signals blocked. `command` is the tail of argv that names the wrapped program. */
void witness_start(struct witness *witness, char *const *command);
bool witness_also_got(const struct witness *witness, const siginfo_t *signal);
void witness_stop(struct witness *witness);
