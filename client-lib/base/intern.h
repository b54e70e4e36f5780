/* Texts that last as long as the process, each kept once. Any thread; there is no lock. */
#pragma once

#include <stddef.h>

/* Equal texts give equal pointers. NULL: no memory, or the 16 MiB for them are used up. */
const char *intern_text(const char *text);
