/* Drives the terminal while `top` runs. It shows a title, a table that scrolls, and the keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

/* Takes over stdin and stdout until screen_close. Reports any error and returns an exit status. */
int screen_open(void);
void screen_close(void);
size_t screen_width(void);

/*
 * Redraws the screen. `answer` holds a table, an empty line and remarks, or only remarks if
 * `has_table` is false. It must be escaped already; `title` and `keys` are escaped here.
 */
void screen_draw(const char *title, const char *answer, bool has_table, const char *keys);
void screen_scroll_to_top(void);

enum screen_event {
	/* The time ran out, or a signal came. */
	SCREEN_NOTHING,
	SCREEN_KEY,
	/* The screen was scrolled or resized. */
	SCREEN_CHANGED,
	/* The terminal has closed. */
	SCREEN_GONE,
};

/* Waits at most `timeout_ms` for input. It sets *key if it returns SCREEN_KEY. */
enum screen_event screen_wait(int timeout_ms, wchar_t *key);
