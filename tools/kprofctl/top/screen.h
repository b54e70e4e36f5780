/* The terminal while `top` runs: a title, a table that scrolls, and a line of keys. Uses ncurses.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

/* Takes over stdin and stdout. Reports. */
int screen_open(void);
void screen_close(void);
size_t screen_width(void);

/*
 * `answer` is a table, an empty line and remarks, or only remarks if it has no table. It has been
 * escaped; the other two have not.
 */
void screen_draw(const char *title, const char *answer, bool has_table, const char *keys);
void screen_scroll_to_top(void);

enum screen_event {
	SCREEN_NOTHING, /* the time ran out, or a signal came */
	SCREEN_KEY,
	SCREEN_CHANGED, /* it was scrolled or resized */
	SCREEN_GONE,
};

enum screen_event screen_wait(int timeout_ms, wchar_t *key);
