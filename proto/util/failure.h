/* An error and its explanation, on their way to the code that will report them. */
#pragma once

/* A struct of all zeros holds no error. Assign that to use one again. */
struct failure {
	/* This is a negative errno, or 0 while nothing has failed. */
	int code;
	/* This is valid UTF-8: a byte that is not is written as \xNN. Long messages are cut. */
	char message[2048];
};

/*
 * Stores `code` and the formatted message, unless the struct already holds an error: the first
 * error is the cause of any later ones. Returns `code` in either case.
 */
int failure_set(struct failure *failure, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Stores a negative `code` as failure_set does, with strerror's text. Returns 0 for any other. */
int failure_from_code(struct failure *failure, int code);
