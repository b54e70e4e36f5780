/* Checks the configuration's patterns for classes, and looks for them in kernels' names. */
#include "daemon/names/class_patterns.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define LINE_BYTES 256

/* A list or a regular expression would match nothing, and nobody would notice. */
static const char *check(const char *pattern)
{
	if (strpbrk(pattern, " \t,;\"'"))
		return "one pattern (repeat the key for more, and write * for a blank or a comma)";
	if (strpbrk(pattern, "|^$\\?[]+%") || strstr(pattern, ".*"))
		return "a part of a kernel's name, with * as the only wildcard";
	bool has_word = false;
	for (const char *c = pattern; *c; c++) {
		if (!isgraph((unsigned char)*c))
			return "printable ASCII text";
		has_word |= isalnum((unsigned char)*c) != 0;
	}
	return has_word ? NULL : "a part of a kernel's name, such as mylib::exchange";
}

const char *class_patterns_add(char patterns[CLASS_PATTERNS_BYTES], enum kernel_class class,
			       const char *pattern)
{
	const char *expected = check(pattern);
	if (expected)
		return expected;
	char line[LINE_BYTES];
	size_t length =
		(size_t)snprintf(line, sizeof(line), "%s %s\n", kernel_class_name(class), pattern);
	size_t used = strlen(patterns);
	if (length >= sizeof(line) || used + length >= CLASS_PATTERNS_BYTES)
		return "shorter, since all patterns together have room for 8 KiB";
	memcpy(patterns + used, line, length + 1);
	return NULL;
}

/* The pieces between the stars must occur one after the other. This cuts the pattern up. */
static bool occurs(char *pattern, const char *name)
{
	for (char *piece; name && (piece = strsep(&pattern, "*"));) {
		name = strcasestr(name, piece);
		name = name ? name + strlen(piece) : NULL;
	}
	return name != NULL;
}

int class_patterns_match(const char *patterns, const char *name)
{
	for (const char *end; patterns && (end = strchr(patterns, '\n')); patterns = end + 1) {
		char line[LINE_BYTES];
		snprintf(line, sizeof(line), "%.*s", (int)(end - patterns), patterns);
		char *pattern = line;
		int class = kernel_class_parse(strsep(&pattern, " "));
		if (class >= 0 && pattern && occurs(pattern, name))
			return class;
	}
	return -ENOENT;
}
