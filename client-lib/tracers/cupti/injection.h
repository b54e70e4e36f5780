/* The ways into the CUPTI tracer. A build with no CUDA toolkit has one that only says so. */
#pragma once

#include "client-lib/process/tracer.h"

extern struct tracer cupti_tracer;

/*
 * What the CUDA driver calls, as it starts, in the library that CUDA_INJECTION64_PATH names. Always
 * returns 1: whatever goes wrong, the program runs on, and the reason goes on record.
 */
__attribute__((visibility("default"))) int InitializeInjection(void);

/* Traces from now on, if this build and this process can. Called once. Calls no CUDA function. */
void cupti_tracer_start(void);
/* Starts CUPTI if need be. Returns why it cannot be used, as a text that lasts, or NULL. */
const char *cupti_tracer_obstacle(void);
