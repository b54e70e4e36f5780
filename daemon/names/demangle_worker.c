/*
 * The child process that demangles. It runs libiberty on a stack of its own, under a timer. A name
 * that exceeds a limit ends the process, and its wait status tells the parent that the name was the
 * cause.
 */
#include "daemon/names/demangle_worker.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "daemon/names/demangle.h"
#include "proto/util/array.h"
#include "proto/util/descriptors.h"
#include "proto/wire/limits.h"

#define EXIT_TOO_LONG 3
#define PARENT STDIN_FILENO
/* libiberty makes one array on the stack whose size is quadratic in the input: up to 2 GiB. */
#define GUARD_BYTES ((size_t)2 << 30)

static const int limit_signals[] = {SIGPROF, SIGSEGV, SIGBUS};

/*
 * These buffers are static, since the child of a threaded program must not allocate. The parent
 * never touches them.
 */
static char input[DEMANGLE_MAX_INPUT_BYTES + 1];
static char output[LIMIT_NAME_BYTES];

static bool send_all(int socket, const void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t sent = send(socket, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
		if (sent < 0 && errno != EINTR)
			return false;
		done += sent > 0 ? (size_t)sent : 0;
	}
	return true;
}

bool demangle_worker_send(int socket, const char *text, size_t length)
{
	return send_all(socket, &length, sizeof(length)) && send_all(socket, text, length);
}

bool demangle_worker_receive(int socket, void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t got = recv(socket, (char *)data + done, bytes - done, 0);
		if (got == 0 || (got < 0 && errno != EINTR))
			return false;
		done += got > 0 ? (size_t)got : 0;
	}
	return true;
}

bool demangle_worker_gave_up(int status)
{
	for (size_t i = 0; i < ARRAY_LENGTH(limit_signals); i++)
		if (WIFSIGNALED(status) && WTERMSIG(status) == limit_signals[i])
			return true;
	return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_TOO_LONG;
}

static void collect(const char *text, size_t bytes, void *context)
{
	size_t *length = context;
	if (bytes > sizeof(output) - *length)
		_exit(EXIT_TOO_LONG);
	memcpy(output + *length, text, bytes);
	*length += bytes;
}

static void serve(void)
{
	static const struct itimerval cpu_limit = {.it_value.tv_usec = DEMANGLE_MAX_CPU_MS * 1000};
	size_t length;
	while (demangle_worker_receive(PARENT, &length, sizeof(length)) && length < sizeof(input) &&
	       demangle_worker_receive(PARENT, input, length)) {
		input[length] = '\0';
		length = 0;
		if (setitimer(ITIMER_PROF, &cpu_limit, NULL) < 0)
			break;
		if (!cplus_demangle_v3_callback(input, DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT, collect,
						&length))
			length = 0;
		if (!demangle_worker_send(PARENT, output, length))
			break;
	}
	_exit(0);
}

/* A limit ends the worker at once. Signals meant for the parent's process group do not. */
static void set_signals(void)
{
	sigset_t blocked;
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_LENGTH(limit_signals); i++) {
		signal(limit_signals[i], SIG_DFL);
		sigdelset(&blocked, limit_signals[i]);
	}
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Under a limit on address space, the guard is as large as it can be. */
static char *map_stack(void)
{
	for (size_t guard = GUARD_BYTES; guard >= 1U << 20; guard /= 2) {
		char *area = mmap(NULL, guard + DEMANGLE_STACK_BYTES, PROT_NONE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (area == MAP_FAILED)
			continue;
		char *stack = area + guard;
		return mprotect(stack, DEMANGLE_STACK_BYTES, PROT_READ | PROT_WRITE) ? NULL : stack;
	}
	return NULL;
}

void demangle_worker_run(int socket)
{
	set_signals();
	/* A lock, socket or pipe must not stay open just because this process has a copy. */
	if (dup2(socket, PARENT) < 0)
		_exit(1);
	descriptors_close_from(PARENT + 1);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_NAME, "kprof-demangle");

	ucontext_t context;
	if (getcontext(&context) < 0)
		_exit(1);
	context.uc_stack = (stack_t){.ss_sp = map_stack(), .ss_size = DEMANGLE_STACK_BYTES};
	context.uc_link = NULL;
	if (context.uc_stack.ss_sp) {
		makecontext(&context, serve, 0);
		setcontext(&context);
	}
	_exit(1);
}
