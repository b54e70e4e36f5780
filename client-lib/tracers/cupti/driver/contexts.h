/* Waits for the GPUs, at the end of a profiler object's span. */
#pragma once

/*
 * Waits for the calling thread's context, and for each device's primary context that exists. It
 * neither starts CUDA nor makes a context. Returns -EIO if a context reported a failure.
 */
int contexts_synchronize(void);
