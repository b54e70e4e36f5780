/* One line on stderr that shows how far an import is, if stderr is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeros shows nothing. */
struct progress {
	bool enabled;
	bool visible;
	const char *verb;
	const char *name;
	uint64_t total;
	uint64_t next_draw_ns;
};

/* Borrows both texts. With a total of 0, which is not known, what is done is shown as bytes. */
void progress_begin(struct progress *progress, const char *verb, const char *name, uint64_t total);
void progress_show(struct progress *progress, uint64_t done);
/* Wipes the line, so that something else can be printed. */
void progress_clear(struct progress *progress);
