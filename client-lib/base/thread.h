/* Starts the library's thread in the same way whatever the program's limits and signals are. */
#pragma once

/* Measures the program's static TLS. Call it once, when the library is loaded. */
void thread_init(void);
/* Starts a detached thread with a stack of a fixed size and all signals blocked. */
int thread_start(void *(*run)(void *unused));
