/* An error on its way to whoever will report it. All zeros is no error. */
#pragma once

struct failure {
	int code; /* a negative errno */
	char message[512];
};

/* Keeps the first failure, since that is the cause of any later ones. Returns `code`. */
int failure_set(struct failure *failure, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Gives a code that nobody has explained the system's words for it. Returns `code`, also 0. */
int failure_from_code(struct failure *failure, int code);
