/* Holds what `top` shows, and changes it as keys are pressed. It does not touch the terminal. */
#pragma once

#include <wchar.h>

#include "tools/kprofctl/views/question.h"

#define CONTROLS_PATTERN_CHARACTERS 256
#define CONTROLS_ESCAPE 27

struct controls {
	/* These are the filters of the command line, which are borrowed. */
	const struct filter_list *given;
	struct grouping grouping;
	enum field sort;
	/* A window of 0 shows the times that the filters give, or else all time. */
	uint64_t window_ns;
	/* While this is NULL, the filters choose the kinds. */
	const char *kind;
	/* A pattern that is not empty replaces --kernel. */
	wchar_t pattern[CONTROLS_PATTERN_CHARACTERS + 1];
	/* This is the pattern that is being typed, while `typing` is set. */
	wchar_t draft[CONTROLS_PATTERN_CHARACTERS + 1];
	bool typing;
	bool frozen;
};

enum controls_effect {
	EFFECT_REDRAW,
	/* The request has changed, so the daemon must be asked again. */
	EFFECT_ASK,
	EFFECT_QUIT,
};

/*
 * Sorts by one of the columns that the `s` key offers, named by its heading or its JSON key.
 * Reports any error and returns an exit status.
 */
int controls_set_sort(struct controls *controls, const char *name);

/* Applies one key press, and returns what the caller must do next. */
enum controls_effect controls_press(struct controls *controls, wchar_t key);

/*
 * Builds the filters of the next request. The caller releases *filters, also after a failure.
 * Reports any error and returns an exit status.
 */
int controls_filters(const struct controls *controls, uint64_t now_ns, struct filter_list *filters);

/* Returns the question that the settings describe. It borrows `filters`. */
struct question controls_question(const struct controls *controls,
				  const struct filter_list *filters);

/* Appends one line, not escaped, that says what is shown. */
void controls_format_title(struct buffer *out, const struct controls *controls);

/* Appends one line, not escaped, with the keys or with the pattern that is being typed. */
void controls_format_keys(struct buffer *out, const struct controls *controls);
