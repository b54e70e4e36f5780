/* Runs the user's program so that it cannot tell that something stands between it and its caller.
 */
#pragma once

#include <stdbool.h>

struct program_end {
	bool started; /* if not, that was reported */
	int wait_status;
};

/*
 * Passes signals on until it ends. `command` is the tail of argv. Where no process can be made,
 * this one becomes the program.
 */
struct program_end program_run(char *const *command);
/* Replaces this process. Returns only if that failed, with the shell's 126 or 127. Reports. */
int program_become(char *const *command);
/* Dies of the signal that ended the program, or else gives its exit status. */
int program_end_alike(struct program_end end);
