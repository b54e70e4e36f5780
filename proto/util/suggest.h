/* Finds what was meant by a mistyped word. */
#pragma once

#include <stddef.h>

/* Start one as {.typed = word}, and pass it each candidate. It borrows all of the words. */
struct suggestion {
	const char *typed;
	/* This is the closest candidate so far, or NULL while none is close. */
	const char *best;
	size_t distance;
	char text[96];
};

/* Keeps the candidate if it is close to the typed word, and closer than any before it. */
void suggestion_consider(struct suggestion *suggestion, const char *candidate);
/*
 * Returns "; did you mean <prefix><best>?", which lies in the struct, or "" if nothing was close.
 */
const char *suggestion_text(struct suggestion *suggestion, const char *prefix);
