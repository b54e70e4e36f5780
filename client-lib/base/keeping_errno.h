/* Wraps a call that returns an int, so that the program finds errno as it left it. */
#pragma once

#include <errno.h>

#define KEEPING_ERRNO(call)                 \
	({                                  \
		int program_errno_ = errno; \
		int rc_ = (call);           \
		errno = program_errno_;     \
		rc_;                        \
	})
