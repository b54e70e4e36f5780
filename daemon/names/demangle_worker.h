/* The child process that runs libiberty, and the messages that it exchanges with demangle.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Serves requests on `socket` until the parent closes it. Call this in a freshly forked child. A
 * request and its reply are each a size_t and that many bytes. An empty reply means that the name
 * is not a mangled one.
 */
_Noreturn void demangle_worker_run(int socket);
/* Returns whether a worker with this wait status died because its name exceeded a limit. */
bool demangle_worker_gave_up(int status);

/* Sends a length and then the text. Returns false if the other end has gone. */
bool demangle_worker_send(int socket, const char *text, size_t length);
/* Waits for exactly `bytes` bytes. Returns false if the other end has gone. */
bool demangle_worker_receive(int socket, void *data, size_t bytes);
