/* Draws the screen of `top` and reads keys, with ncurses. */
#include "tools/kprofctl/top/screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/report.h"

#define ESCAPE_DELAY_MS 100

/* These are global, as the state of ncurses is. */
static SCREEN *terminal;
static long first_row;
static long page_rows = 1;

int screen_open(void)
{
	const char *name = getenv("TERM");
	terminal = newterm(NULL, stdout, stdin);
	if (terminal && !tigetstr("cup"))
		screen_close();
	if (!terminal)
		return report_failure("cannot draw on a terminal of type '%s': set TERM, or use "
				      "'kprofctl query --since 10s'",
				      name ? name : "");
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	set_escdelay(ESCAPE_DELAY_MS);
	return STATUS_OK;
}

void screen_close(void)
{
	endwin();
	delscreen(terminal);
	terminal = NULL;
}

size_t screen_width(void)
{
	return (size_t)MAX(COLS, 1);
}

void screen_scroll_to_top(void)
{
	first_row = 0;
}

static const char *next_line(const char *text)
{
	const char *end = strchrnul(text, '\n');
	return *end ? end + 1 : end;
}

/* Counts the lines before an empty one or the end. */
static long count_lines(const char *text)
{
	long count = 0;
	for (; *text && *text != '\n'; text = next_line(text))
		count++;
	return count;
}

static const char *skip_lines(const char *text, long count)
{
	for (; count > 0; count--)
		text = next_line(text);
	return text;
}

static void draw_line(long y, const char *text, attr_t attributes)
{
	struct buffer line = {0};
	struct buffer visible = {0};
	buffer_append(&line, text, strcspn(text, "\n"));
	escape_visible(&visible, text_finish(&line));
	buffer_clear(&line);
	escape_shorten(&line, text_finish(&visible), screen_width());
	if (mvaddstr((int)y, 0, text_finish(&line)) == OK || y == LINES - 1)
		mvchgat((int)y, 0, -1, attributes, 0, NULL);
	buffer_release(&line);
	buffer_release(&visible);
}

static void draw_lines(long y, const char *text, long count)
{
	for (long i = 0; i < count; i++, text = next_line(text))
		draw_line(y + i, text, A_NORMAL);
}

void screen_draw(const char *title, const char *answer, bool has_table, const char *keys)
{
	long table_lines = has_table ? count_lines(answer) : 0;
	const char *remarks = skip_lines(answer, has_table ? table_lines + 1 : 0);
	long remark_lines = count_lines(remarks);
	remark_lines = MIN(remark_lines, has_table ? LINES / 3 : LINES - 3);

	erase();
	draw_line(0, title, A_BOLD);
	if (has_table) {
		page_rows = MAX(LINES - 4 - remark_lines, 1);
		first_row = MAX(MIN(first_row, table_lines - 1 - page_rows), 0);
		draw_line(1, answer, A_REVERSE);
		draw_lines(2, skip_lines(answer, 1 + first_row), MIN(page_rows, table_lines - 1));
	}
	draw_lines(has_table ? LINES - 1 - remark_lines : 2, remarks, remark_lines);
	draw_line(LINES - 1, keys, A_REVERSE);
	refresh();
}

static enum screen_event take_function_key(wint_t code, wchar_t *key)
{
	switch (code) {
	case KEY_BACKSPACE:
		*key = '\b';
		return SCREEN_KEY;
	case KEY_ENTER:
		*key = '\n';
		return SCREEN_KEY;
	case KEY_UP:
	case KEY_DOWN:
		first_row += code == KEY_UP ? -1 : 1;
		break;
	case KEY_PPAGE:
	case KEY_NPAGE:
		first_row += code == KEY_PPAGE ? -page_rows : page_rows;
		break;
	case KEY_HOME:
	case KEY_END:
		first_row = code == KEY_HOME ? 0 : INT32_MAX;
		break;
	default:
		break;
	}
	return SCREEN_CHANGED;
}

enum screen_event screen_wait(int timeout_ms, wchar_t *key)
{
	wint_t code;
	timeout(timeout_ms);
	int rc = get_wch(&code);
	if (rc == KEY_CODE_YES)
		return take_function_key(code, key);
	if (rc == OK) {
		*key = (wchar_t)code;
		return SCREEN_KEY;
	}
	/* Under nohup no signal says that the terminal has closed. */
	struct pollfd input = {.fd = STDIN_FILENO};
	return poll(&input, 1, 0) > 0 ? SCREEN_GONE : SCREEN_NOTHING;
}
