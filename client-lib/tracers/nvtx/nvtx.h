/* Records NVTX's ranges and marks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client-lib/process/tracer.h"

extern struct tracer nvtx_tracer;

/* Every NVTX range has this level. */
#define NVTX_LEVEL 1

/*
 * NVTX calls this in the library that NVTX_INJECTION64_PATH names, once for each executable or
 * shared object that uses it. With a result of 0, NVTX makes its calls do nothing.
 */
__attribute__((visibility("default"))) int
InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id));

/*
 * The functions below do what NVTX's core calls of the same names do, for its extensions. Any
 * thread may call them, and `name` may be NULL. A name that is given to nvtx_pop or nvtx_end
 * replaces the range's own.
 */
void nvtx_mark(const void *domain, const char *name);
int nvtx_push(const void *domain, const char *name);
int nvtx_pop(const void *domain, const char *name);
uint64_t nvtx_start(const void *domain, const char *name);
void nvtx_end(uint64_t id, const char *name);
