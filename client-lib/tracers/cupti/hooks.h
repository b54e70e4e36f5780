/* Routes the calls that other profilers make to CUPTI through sharing.h. */
#pragma once

#include "client-lib/tracers/cupti/driver/library.h"

/*
 * Hooks the library's entry points for the rest of the process's life. Call it once. The pointers
 * in `library` still lead to CUPTI itself. Returns a negative errno if a page cannot be made
 * writable; the hooks that were installed until then keep working.
 */
int hooks_install(const struct library *library);
