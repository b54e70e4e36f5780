/* The profilers that a program may bring: what they have in common. */
#pragma once

#include "tests/standin/gpu.h"

#include <dlfcn.h>
#include <err.h>
#include <unistd.h>

/* What one profile saw. */
struct profile {
	uint64_t kernels, copies;
	uint64_t kernel_ns;       /* of the kernels whose timestamps are valid */
	uint64_t other;           /* records of kinds that the profiler did not enable */
	uint64_t foreign_buffers; /* that came back to it, though it did not supply them */
	uint64_t dropped;
};

struct profiler {
	/* `cupti` is the handle of the loaded library. */
	void (*start)(void *cupti, bool cpu_only);
	struct profile (*stop)(void);
	/* Only Kineto keeps buffers after it has stopped. NULL for the others. */
	size_t (*kept_bytes)(void);
};

extern const struct profiler profiler_kineto, profiler_proton, profiler_xla;

#define PROFILER_FIND(cupti, function) ((__typeof__(function) *)dlsym(cupti, #function))

/* Calls through a pointer that is looked up at first use and then kept, as XLA and Proton do. */
#define PROFILER_DLSYM(cupti, function)                         \
	({                                                      \
		static __typeof__(function) *_Atomic found;     \
		if (!found)                                     \
			found = PROFILER_FIND(cupti, function); \
		(__typeof__(function) *)found;                  \
	})

/* Ends the player if a call fails, which would cost a real program its profile. */
#define PROFILER_REQUIRE(call) profiler_require(call, #call)

static inline void profiler_require(CUptiResult result, const char *call)
{
	if (result == CUPTI_SUCCESS)
		return;
	warnx("the program's own profiler got error %d from %s", result, call);
	_exit(125);
}
