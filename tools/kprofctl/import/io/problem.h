/* Why a file was not imported, in words for its user. */
#pragma once

#include <stdbool.h>

struct problem {
	/* The file is no trace at all, as opposed to a trace that is damaged or unreadable. */
	bool foreign;
	/* It is foreign until `nsys export` has converted it. */
	bool nsys_report;
	char text[2048];
};

/* Both return the negative errno that goes with the text, which is -EBADMSG for a foreign file. */
int problem_set(struct problem *problem, int rc, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
int problem_set_foreign(struct problem *problem, const char *cause);
