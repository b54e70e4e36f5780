/* Tells the daemon which CUPTI and which driver the process has, for `status` and `doctor`. */
#pragma once

#include "client-lib/tracers/cupti/driver/library.h"

/*
 * Passes on what is known, if that has changed. `unshared_reason` is NULL, or lives as long as the
 * process. The driver's version of CUDA is known only after a call with `may_call_driver`, which
 * must be false inside InitializeInjection. One thread at a time may call this.
 */
void versions_describe(const struct library *library, const char *unshared_reason,
		       bool may_call_driver);
