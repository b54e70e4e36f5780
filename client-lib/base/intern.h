/* Keeps one copy of each text for as long as the process lives. It takes no lock. */
#pragma once

#include <stddef.h>

/*
 * Returns the lasting copy, so equal texts give equal pointers. Returns NULL if there is no memory,
 * or the 16 MiB for texts are used up. Any thread may call it, and it leaves errno alone.
 */
const char *intern_text(const char *text);
