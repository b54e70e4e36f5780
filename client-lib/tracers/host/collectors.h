/* Runs the metric collectors that the program or KPROF_COLLECT has added. Any thread may call. */
#pragma once

#include "client-lib/capture/dispatch.h"

#define COLLECTORS_MAX 8

struct measurement {
	/* This has a bit set for each collector that was started. */
	unsigned running;
	void *started[COLLECTORS_MAX];
};

/* This is 0 once KPROF_COLLECT has been read, for as long as no collector is added. */
extern __attribute__((visibility("hidden"))) atomic_uint collectors_expected;

/* Returns whether collectors_start would start no collector. Not calling it saves 3% of a range. */
static inline bool collectors_are_absent(void)
{
	return !atomic_load_explicit(&collectors_expected, memory_order_relaxed);
}

/* Starts every collector for that device. The first call loads those that KPROF_COLLECT names. */
void collectors_start(struct measurement *measurement, uint32_t device);
/*
 * Stops the collectors and adds their values to `metrics`. Call it on the thread that started
 * them.
 */
void collectors_stop(struct measurement *measurement, struct metrics *metrics);

/* Tells coverage why some metrics are missing. It leaves errno as it is. */
void collectors_note_fault(const char *message);
