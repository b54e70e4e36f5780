/* The metric collectors that the program or KPROF_COLLECT has added. Any thread. */
#pragma once

#include "client-lib/capture/dispatch.h"

#define COLLECTORS_MAX 8

struct measurement {
	/* A bit for each collector that was started. */
	unsigned running;
	void *started[COLLECTORS_MAX];
};

/* 0 once KPROF_COLLECT has been read, until a collector is added. */
extern __attribute__((visibility("hidden"))) atomic_uint collectors_expected;

/* Whether collectors_start would start none. */
static inline bool collectors_are_absent(void)
{
	return !atomic_load_explicit(&collectors_expected, memory_order_relaxed);
}

/* The first call loads what KPROF_COLLECT names. */
void collectors_start(struct measurement *measurement, uint32_t device);
/* On the thread that started it. */
void collectors_stop(struct measurement *measurement, struct metrics *metrics);

/* Tells coverage why some metrics are missing. Any thread; it leaves errno alone. */
void collectors_note_fault(const char *message);
