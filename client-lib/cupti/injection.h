/* What the CUDA driver calls, as it starts, in the library that CUDA_INJECTION64_PATH names. */
#pragma once

/* Always returns 1: whatever goes wrong, the program runs on, and the reason goes on record. */
__attribute__((visibility("default"))) int InitializeInjection(void);

/* Starts CUPTI if this build and this process can. Called once. Calls no CUDA function. */
const struct tracer *gpu_tracer_start(void);
