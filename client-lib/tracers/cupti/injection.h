/* Starts the CUPTI tracer. A build with no CUDA toolkit has a tracer that only says so. */
#pragma once

#include "client-lib/process/tracer.h"

extern struct tracer cupti_tracer;

/*
 * The CUDA driver calls this as it starts, in the library that CUDA_INJECTION64_PATH names. It
 * always returns 1: whatever goes wrong, the program runs on, and the daemon is told why.
 */
__attribute__((visibility("default"))) int InitializeInjection(void);

/* Starts tracing, if this build and this process can. Call it once. It calls no CUDA function. */
void cupti_tracer_start(void);
/* Starts CUPTI if need be. Returns why it cannot be used, as a text that lasts, or NULL. */
const char *cupti_tracer_obstacle(void);
