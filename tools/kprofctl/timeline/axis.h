/* Finds the stretch of time that a series or a timeline shows. */
#pragma once

#include "tools/kprofctl/client/session.h"

/* It is empty if until_ns is not above from_ns. */
struct axis {
	uint64_t from_ns;
	uint64_t until_ns;
};

/*
 * Takes the axis from --since and --until, and an end that they leave open from the first or last
 * record of the selected sources. Returns an exit status, and prints any error.
 */
int axis_find(const struct session *session, const struct invocation *invocation,
	      struct axis *axis);
