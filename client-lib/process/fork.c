/*
 * Sets the library up when it is loaded, and again in a forked child. The child keeps what the C
 * API chose, the devices and the tracers' degraded reasons. It has no thread, source or record of
 * the parent's, and becomes a source of its own if it records. The lock is held across the fork,
 * and so during every function named *_after_fork.
 */
#include <errno.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/thread.h"
#include "client-lib/base/wake.h"
#include "client-lib/buffer/budget.h"
#include "client-lib/buffer/chunk_pool.h"
#include "client-lib/buffer/chunk_queue.h"
#include "client-lib/buffer/early_send.h"
#include "client-lib/collectives/matching.h"
#include "client-lib/process/exit.h"
#include "client-lib/process/gpu_info.h"
#include "client-lib/process/process.h"
#include "client-lib/process/recorder.h"
#include "client-lib/process/requests.h"
#include "client-lib/process/source_list.h"
#include "client-lib/process/switches.h"

static void begin_child(void)
{
	int program_errno = errno;
	wake_init();
	requests_init();
	budget_after_fork();
	chunk_pool_after_fork();
	chunk_queue_after_fork();
	communicators_after_fork();
	early_send_after_fork();
	exit_after_fork();
	gpu_info_after_fork();
	matching_after_fork();
	process_after_fork();
	recorders_after_fork();
	source_list_after_fork();
	switches_after_fork();
	tracers_after_fork();
	lock_release();
	errno = program_errno;
}

static __attribute__((constructor(101))) void begin_process(void)
{
	wake_init();
	requests_init();
	thread_init();
	/* Without the fork handlers a child could hang on the lock, so then nothing is recorded. */
	if (recorders_init() == 0 && pthread_atfork(lock_acquire, lock_release, begin_child) == 0)
		switches_allow_recording();
}
