/* Puts the result of `diff` into the few sentences that its answer opens with. */
#pragma once

#include "tools/kprofctl/analysis/diff/result.h"

#define VERDICT_MAX_SENTENCES 16

/* Owns its sentences. Each has a static code at the same index, for programs. */
struct verdict {
	const char *codes[VERDICT_MAX_SENTENCES];
	char *sentences[VERDICT_MAX_SENTENCES];
	size_t count;
	bool failed;
};

/* The caller releases *verdict, also after a failure. Returns 0 or -ENOMEM. */
int verdict_make(const struct diff_result *result, struct verdict *verdict);
void verdict_release(struct verdict *verdict);
