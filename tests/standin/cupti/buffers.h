/* The client's buffers: asking for them, filling them and giving them back. Any thread. */
#pragma once

#include "tests/standin/cupti/records.h"

#include <stdatomic.h>

struct buffer_settings {
	atomic_bool per_thread, promised_zeroed;
	atomic_uint period_ms; /* of the worker; 0 leaves it to the stand-in */
};

extern struct buffer_settings buffer_settings;

/* Replaces the callbacks, and starts the worker the first time. */
void buffers_register(CUpti_BuffersCallbackRequestFunc request,
		      CUpti_BuffersCallbackCompleteFunc complete);
void buffers_add_work(const struct work *work, uint32_t thread);
void buffers_add_device(const struct gpu *gpu, const struct device *device);
void buffers_add_record(const union record *record);
/* Gives every unfinished record its timestamps. */
void buffers_finish_work(void);
/* False if no callbacks are registered. */
bool buffers_flush(bool forced);
/* Delivers every buffer, and forgets the callbacks. No record may be added meanwhile. */
void buffers_finalize(void);
/* Delivers all records, after which their names go stale. */
void buffers_unload_names(void);
void buffers_count_dropped(uint64_t count);
uint64_t buffers_take_dropped(void);
