/* The child process that runs libiberty, and the messages that it exchanges with demangle.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Call in a freshly forked child. A request and its reply are each a size_t and that many bytes;
 * an empty reply means that the name is not a mangled one.
 */
_Noreturn void demangle_worker_run(int socket);
/* Whether a worker with this wait status died of the name it was given. */
bool demangle_worker_gave_up(int status);

/* Both are false if the other end has gone. */
bool demangle_worker_send(int socket, const char *text, size_t length);
bool demangle_worker_receive(int socket, void *data, size_t bytes);
