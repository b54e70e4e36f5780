/*
 * Tells a signal that was sent to this process alone from one that was sent to its whole process
 * group or control group, as a terminal's Ctrl-C and a scheduler's SIGTERM are. Nothing in the
 * signal itself says which, so an idle process in the same groups is asked whether it got one too.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct group_signal_probe {
	pid_t pid; /* -1 if it could not be started */
	int fd;
};

/* Call with the signals blocked. `command` is the tail of argv that names the wrapped program. */
void group_signal_probe_start(struct group_signal_probe *probe, char *const *command);
bool group_signal_probe_also_got(const struct group_signal_probe *probe, const siginfo_t *signal);
void group_signal_probe_stop(struct group_signal_probe *probe);
