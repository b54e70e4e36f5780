/*
 * Sends the last records as the process exits, in two steps. An exit handler stops the tracers
 * while their own libraries are still up. Later, the library's destructor ends every source. The
 * two together delay the exit by under two seconds.
 */
#pragma once

/* Registers the handler that stops the tracers. It runs before all that were registered earlier. */
void exit_add_tracer_handler(void);
/* Gives a forked child the whole time for its own exit. */
void exit_after_fork(void);
