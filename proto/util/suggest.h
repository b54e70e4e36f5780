/* Finds what was meant by a mistyped word. */
#pragma once

#include <stddef.h>

/* Start as {.typed = word}, and show it each candidate. Borrows all text. */
struct suggestion {
	const char *typed;
	const char *best; /* NULL while nothing is close */
	size_t distance;
	char text[96];
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);
/* "; did you mean PREFIXbest?", or "". */
const char *suggestion_text(struct suggestion *suggestion, const char *prefix);
