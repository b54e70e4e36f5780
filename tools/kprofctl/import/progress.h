/* Shows how far an import is, on one line of stderr, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed struct shows no progress. */
struct progress {
	bool enabled;
	bool visible;
	const char *verb;
	const char *name;
	uint64_t total;
	uint64_t next_draw_ns;
};

/*
 * Starts a stage, and borrows both texts. A `total` of 0 means that it is unknown; progress is then
 * shown in MiB instead of percent.
 */
void progress_begin(struct progress *progress, const char *verb, const char *name, uint64_t total);
void progress_show(struct progress *progress, uint64_t done);
/* Wipes the line, so that something else can be printed. */
void progress_clear(struct progress *progress);
