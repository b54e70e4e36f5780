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

/*
 * Forks the probe. The caller must have blocked the signals. `command` is the tail of argv that
 * names the wrapped program. If the fork fails, the other functions still work.
 */
void group_signal_probe_start(struct group_signal_probe *probe, char *const *command);

/* Returns whether the probe got the same signal from the same sender. It can take 2 seconds. */
bool group_signal_probe_also_got(const struct group_signal_probe *probe, const siginfo_t *signal);

/* Kills the probe and waits for it. */
void group_signal_probe_stop(struct group_signal_probe *probe);
