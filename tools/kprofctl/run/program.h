/* Runs the user's program so that its streams, signals and exit status work as usual. */
#pragma once

#include <stdbool.h>

struct program_end {
	/* If this is false, the error has been printed. */
	bool started;
	int wait_status;
};

/*
 * Runs `command`, the tail of argv, and forwards signals to it until it ends. If fork fails, this
 * process executes the program itself and the call does not return.
 */
struct program_end program_run(char *const *command);

/*
 * Executes the program in place of this process. If that fails, it prints why and returns 126 or
 * 127, as a shell would.
 */
int program_become(char *const *command);

/* Returns the program's exit status. If a signal killed it, raises that signal instead. */
int program_end_alike(struct program_end end);
