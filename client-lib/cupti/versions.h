/* Tells the daemon which CUPTI and which driver the process has, for `status` and `doctor`. */
#pragma once

#include "client-lib/cupti/library.h"

/*
 * Passes on what is known, if that has changed. `unshared_reason` is NULL, or lives as long as the
 * process. It calls the driver, so it is not for InitializeInjection. One thread at a time.
 */
void versions_describe(const struct library *library, const char *unshared_reason);
