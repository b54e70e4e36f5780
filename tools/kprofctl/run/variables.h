/* Sets up the environment in which a program is traced and sends its records to a daemon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
#define NVTX_INJECTION_VARIABLE "NVTX_INJECTION64_PATH"

struct identity {
	/* A NULL job or rank leaves its variable as it is. */
	const char *job;
	const char *rank;
	/* Each label is "key=value". If a key is repeated, the last value is used. */
	const char **labels;
	size_t label_count;
};

/* Checks that the job, rank and labels are valid. Returns an exit status, and prints any error. */
int variables_check(const struct identity *identity);

/*
 * Sets the variables in this process's environment, for a daemon whose sockets are in `dir`. It
 * prints a note if CUDA or NVTX will not load the library. Returns 0 or a negative errno.
 */
int variables_set(const struct identity *identity, const char *dir);

/* Returns whether the path names a libkprof, and not another tool's library. */
bool variables_is_library(const char *path);

/* Returns whether KPROF_DISABLE switches the library off. */
bool variables_disable_tracing(void);
