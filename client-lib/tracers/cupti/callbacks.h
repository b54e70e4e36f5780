/*
 * The two buffer callbacks that CUPTI has, also while another profiler is using it. Each buffer
 * goes back to whoever supplied it.
 */
#pragma once

#include <cupti.h>

/* CUPTI calls this on the program's threads, under its own lock. */
void CUPTIAPI callbacks_request(uint8_t **buffer, size_t *bytes, size_t *max_records);
/* CUPTI calls this on its worker thread, or on the thread that flushes. */
void CUPTIAPI callbacks_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
				 size_t valid_bytes);
