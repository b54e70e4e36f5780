/* Warns of known faults in a source's CUPTI release, and of a CUPTI that cannot be shared. */
#pragma once

#include "proto/cupti/releases.h"
#include "tools/kprofctl/views/sources.h"

#define SOURCE_MAX_WARNINGS (CUPTI_FAULT_COUNT + 1)

struct source_warning {
	/* Both texts are borrowed from the source, or from the table of faults. */
	const char *effect;
	const char *advice;
	/* This is the release with the fault, or "" if the warning is not about a release. */
	struct cupti_release release;
};

/* Lists the warnings of a process with those versions, which may be NULL. Returns how many. */
size_t source_warnings_list(const Kprof__Versions *versions,
			    struct source_warning warnings[SOURCE_MAX_WARNINGS]);
/* Appends what can happen, with no advice and no full stop. */
void source_warning_describe(struct buffer *out, const struct source_warning *warning);

typedef void source_warning_visitor(const char *text, const char *advice, void *context);

/*
 * Visits each different warning of the first `count` sources once, up to a limit. The text says
 * what can happen, and to which sources.
 */
void source_warnings_summarise(const struct sources *sources, size_t count,
			       source_warning_visitor *visit, void *context);
