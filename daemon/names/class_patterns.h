/*
 * The classes that the configuration gives to kernels. They are one text, as the store keeps them,
 * with a line such as "communication mylib::*exchange" for each pattern.
 */
#pragma once

#include "daemon/names/kernel_class.h"

/* The text takes at most this much, with its NUL. */
#define CLASS_PATTERNS_BYTES 8192

/* Appends a pattern. Returns NULL, or what the pattern should have been, for an error. */
const char *class_patterns_add(char patterns[CLASS_PATTERNS_BYTES], enum kernel_class class,
			       const char *pattern);
/*
 * Returns the class of the first pattern that occurs in the name, or -ENOENT. Case is ignored, and
 * `*` stands for any text. `patterns` may be NULL or damaged.
 */
int class_patterns_match(const char *patterns, const char *name);
