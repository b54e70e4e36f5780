/* Shares CUPTI with the program's own profiler, which always wins. */
#pragma once

#include "client-lib/tracers/cupti/guest.h"

/*
 * Takes the lock of control.h, and brings CUPTI up to date: it is started the first time, and taken
 * back if another profiler is done with it. Without `wait`, it gives up if the lock is held, and
 * does not call the driver, which suits InitializeInjection. It
 * also returns false, with no lock, in a forked child and after the exit has begun.
 */
bool sharing_begin_use(bool wait);
/* Switches the kinds as they are now wanted, and gives up the lock. */
void sharing_end_use(void);
/* Notes that the process is exiting, so CUPTI must not be called any more. Needs the lock. */
void sharing_shut_down(void);
/* Returns whether CUPTI was started by a process that this one was forked from. */
bool sharing_is_inherited(void);
/* Returns why other profilers' calls are not seen and what follows from that, or NULL. */
const char *sharing_obstacle(void);

/*
 * The hooks call these two around another profiler's call. If the first returns false, the call
 * is none of kprof's business, and the second must not be called.
 */
bool sharing_begin_call(const struct guest_call *call);
void sharing_end_call(const struct guest_call *call, CUptiResult result);
