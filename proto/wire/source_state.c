/* The one table of the states' names. They are released in JSON, so none may be respelled. */
#include "proto/wire/source_state.h"

#include <stdbool.h>
#include <string.h>

#include "proto/util/array.h"

static const char *const names[] = {
	[KPROF__SOURCE_STATE__SOURCE_UNKNOWN] = "unknown",
	[KPROF__SOURCE_STATE__SOURCE_TRACING] = "tracing",
	[KPROF__SOURCE_STATE__SOURCE_PAUSED] = "paused",
	[KPROF__SOURCE_STATE__SOURCE_SILENT] = "silent",
	[KPROF__SOURCE_STATE__SOURCE_STOOD_DOWN] = "stood down",
	[KPROF__SOURCE_STATE__SOURCE_FINISHED] = "finished",
	[KPROF__SOURCE_STATE__SOURCE_INCOMPLETE] = "incomplete",
};

void source_state_set(Kprof__SourceStatus *status, Kprof__SourceState state)
{
	status->has_state_code = true;
	status->state_code = state;
	status->state = (char *)names[state];
}

Kprof__SourceState source_state_of(const Kprof__SourceStatus *status)
{
	if (status->has_state_code)
		return status->state_code;
	for (size_t state = 0; state < ARRAY_LENGTH(names); state++)
		if (strcmp(status->state, names[state]) == 0)
			return (Kprof__SourceState)state;
	return KPROF__SOURCE_STATE__SOURCE_UNKNOWN;
}
