/* What `top` shows, and how keys change that. Nothing here knows of a screen. */
#pragma once

#include <wchar.h>

#include "tools/kprofctl/views/question.h"

#define CONTROLS_PATTERN_CHARACTERS 256
#define CONTROLS_ESCAPE 27

struct controls {
	const struct filter_list *given; /* borrowed */
	struct grouping grouping;
	enum field sort;
	uint64_t window_ns; /* 0: the given times, or everything */
	const char *kind;   /* NULL: the given kinds */
	/* Once there is one, it takes the place of --kernel. */
	wchar_t pattern[CONTROLS_PATTERN_CHARACTERS + 1];
	wchar_t draft[CONTROLS_PATTERN_CHARACTERS + 1];
	bool typing;
	bool frozen;
};

enum controls_effect {
	EFFECT_REDRAW,
	EFFECT_ASK, /* the question has changed */
	EFFECT_QUIT,
};

/* One of the columns that `s` steps through, by its heading or key. Reports. */
int controls_set_sort(struct controls *controls, const char *name);
enum controls_effect controls_press(struct controls *controls, wchar_t key);
/* The caller releases *filters, also after a failure. Reports. */
int controls_filters(const struct controls *controls, uint64_t now_ns, struct filter_list *filters);
struct question controls_question(const struct controls *controls,
				  const struct filter_list *filters);

/* One line each, not escaped: what is shown; and the keys, or the pattern that is being typed. */
void controls_format_title(struct buffer *out, const struct controls *controls);
void controls_format_keys(struct buffer *out, const struct controls *controls);
