/* Redraws the progress line of an import, at most ten times a second. */
#include "tools/kprofctl/import/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "tools/kprofctl/output/escape.h"

#define DRAW_INTERVAL_NS (100 * MILLISECOND_NS)
/* The columns that the verb and the amount may take. */
#define FRAME_WIDTH 24
#define WIPE "\r\x1b[K"

void progress_begin(struct progress *progress, const char *verb, const char *name, uint64_t total)
{
	const char *terminal = getenv("TERM");
	progress->enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
	progress->verb = verb;
	progress->name = name;
	progress->total = total;
	progress->next_draw_ns = 0;
}

/* A line that wraps could not be wiped. */
static void append_fitting_name(struct buffer *out, const char *name)
{
	struct winsize size = {0};
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	int width = MAX((size.ws_col ?: 80) - FRAME_WIDTH, 8);

	struct buffer visible = {0};
	escape_visible(&visible, name);
	buffer_append(&visible, "", 1);
	if (!visible.failed)
		escape_shorten(out, (const char *)visible.data, (size_t)width);
	buffer_release(&visible);
}

void progress_show(struct progress *progress, uint64_t done)
{
	if (!progress->enabled || clock_steady_ns() < progress->next_draw_ns)
		return;
	progress->next_draw_ns = clock_steady_ns() + DRAW_INTERVAL_NS;
	progress->visible = true;

	struct buffer name = {0};
	append_fitting_name(&name, progress->name);
	buffer_append(&name, "", 1);
	uint64_t total = progress->total;
	fprintf(stderr, WIPE "%s %s: %" PRIu64 "%s", progress->verb,
		name.failed ? "" : (const char *)name.data,
		total ? MIN(done, total) * 100 / total : done >> 20, total ? "%" : " MiB");
	buffer_release(&name);
}

void progress_clear(struct progress *progress)
{
	if (progress->visible)
		fputs(WIPE, stderr);
	progress->visible = false;
}
