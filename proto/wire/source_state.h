/* The state of a source in its status message, as a code and as the name that people read. */
#pragma once

#include "proto/control.pb-c.h"

/* Sets both the code and the name. The name is static, so the message must not be freed as
 * unpacked. */
void source_state_set(Kprof__SourceStatus *status, Kprof__SourceState state);
/* Returns the code. Release 0.1.0 and the fleet's rows have only the name, which is then looked up.
 */
Kprof__SourceState source_state_of(const Kprof__SourceStatus *status);
