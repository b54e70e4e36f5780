/* Waiting for the GPUs. */
#pragma once

/*
 * Waits for the calling thread's context and for each device's primary one, if it exists. It
 * neither starts CUDA nor makes a context. -EIO: one of them reported a failure.
 */
int contexts_synchronize(void);
