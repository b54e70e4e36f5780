/* Checks who calls the stand-in CUPTI, and when. */
#include "tests/standin/cupti/entry.h"

#include "proto/util/array.h"
#include "tests/standin/gpu.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static atomic_int started_pid, threads_inside;
static atomic_bool finalizing;
/* Calls made from a callback are part of the call that is already counted. */
static _Thread_local bool inside, announced;

static _Noreturn void fail_overlap(void)
{
	calls_misuse("another thread calls CUPTI while cuptiFinalize runs");
}

bool entry_begin(void)
{
	if (started_pid && started_pid != getpid())
		calls_misuse("a CUPTI call in a forked child, which has no worker");
	if (inside)
		return false;
	inside = true;
	threads_inside++;
	if (finalizing)
		fail_overlap();
	return true;
}

void entry_end(const bool *counted)
{
	if (!*counted)
		return;
	threads_inside--;
	inside = false;
}

void entry_note_started(void)
{
	started_pid = getpid();
}

void entry_note_worker(void)
{
	inside = true;
}

void entry_set_finalizing(bool on)
{
	finalizing = on;
	if (on && threads_inside > 1)
		fail_overlap();
}

STANDIN_EXPORT void standin_cupti_announce(bool calling)
{
	announced = calling;
}

static bool is_in(const void *address, const char *file_prefix)
{
	Dl_info object;
	return dladdr(address, &object) &&
	       !strncmp(basename(object.dli_fname), file_prefix, strlen(file_prefix));
}

bool entry_is_from_kprof(const void *caller)
{
	/* These make no such call, or announce it. Any other program's calls are its own. */
	static const char *const known[] = {"player",      "libkineto1", "libc.so", "libcuda.so",
					    "libcupti.so", "libasan",    "libtsan", "libpthread"};
	if (announced || !is_in(caller, "libkprof"))
		return false;

	void *frames[64];
	int count = backtrace(frames, ARRAY_LENGTH(frames)), outer = 0;
	while (outer < count && frames[outer] != caller)
		outer++;
	while (outer < count && is_in(frames[outer], "libkprof"))
		outer++;
	for (size_t i = 0; outer < count && i < ARRAY_LENGTH(known); i++)
		if (is_in(frames[outer], known[i]))
			return true;
	return outer == count;
}
