/* Reads the environment as every part of the library must: not at all in a setuid program. */
#pragma once

#include <stdlib.h>

/* Returns the variable's value, or NULL if it is unset or empty. */
static inline const char *settings_variable(const char *name)
{
	const char *value = secure_getenv(name);
	return value && *value ? value : NULL;
}
