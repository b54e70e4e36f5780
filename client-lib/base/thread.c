/* The stack and the signal mask of the library's thread. */
#include "client-lib/base/thread.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

/*
 * CUPTI, the driver and other profilers' callbacks run on this stack, and none says what it needs.
 * This is what they get under the usual `ulimit -s`. Only the pages that are used take memory.
 */
#define STACK_BYTES (8U << 20)

/* glibc takes the program's static TLS out of the size that a thread asks for. */
static size_t reserved_bytes;

void thread_init(void)
{
	/* Nothing public tells that size, which GLIBC_TUNABLES can raise too. */
	size_t (*minimum_stack)(const pthread_attr_t *) =
		dlsym(RTLD_DEFAULT, "__pthread_get_minstack");
	pthread_attr_t attributes;
	if (!minimum_stack || pthread_attr_init(&attributes) != 0) {
		dlerror();
		return;
	}
	reserved_bytes = minimum_stack(&attributes);
	pthread_attr_destroy(&attributes);
}

int thread_start(void *(*run)(void *unused))
{
	pthread_attr_t attributes;
	int rc = pthread_attr_init(&attributes);
	if (rc != 0)
		return -rc;
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_BYTES + reserved_bytes);

	sigset_t all;
	sigset_t previous;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	pthread_t thread;
	rc = pthread_create(&thread, &attributes, run, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_attr_destroy(&attributes);
	return -rc;
}
