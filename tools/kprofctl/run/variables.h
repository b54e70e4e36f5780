/* The environment that makes a program report to a daemon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
#define NVTX_INJECTION_VARIABLE "NVTX_INJECTION64_PATH"

struct identity {
	const char *job; /* NULL leaves the variable as it is, and so for the rank */
	const char *rank;
	const char **labels; /* "key=value"; the last one of a key holds */
	size_t label_count;
};

/* Whether the variables can carry it. Reports. */
int variables_check(const struct identity *identity);
/* Changes this process's environment. Says so if CUDA or NVTX will not load the library. */
int variables_set(const struct identity *identity, const char *dir);

/* Whether the path is that of a libkprof, and not of another tool. */
bool variables_is_library(const char *path);
/* Whether KPROF_DISABLE switches the library off. */
bool variables_disable_tracing(void);
