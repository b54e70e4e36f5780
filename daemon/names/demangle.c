/* Starts the child process that demangles, sends it names, and replaces it when it dies. */
#include "daemon/names/demangle.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/names/demangle_worker.h"
#include "proto/util/hash.h"
#include "proto/wire/limits.h"

/* When the remembered names have this many bytes, they are forgotten. */
#define MAX_REMEMBERED_BYTES (4U << 20)

/* The ranks of a job send the same names, and asking the worker takes two context switches. */
struct remembered {
	UT_hash_handle hh;
	/* This has the mangled name and then the demangled one, each with its NUL. */
	char texts[];
};

static pthread_mutex_t worker_lock = PTHREAD_MUTEX_INITIALIZER;
/* The lock guards the variables below. The pid is 0 while no worker runs. */
static pid_t worker_pid;
static int worker_socket;
static struct remembered *remembered;
static size_t remembered_bytes;

static bool start_worker(void)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return false;
	pid_t pid = fork();
	if (pid == 0)
		demangle_worker_run(ends[1]);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return false;
	}
	worker_pid = pid;
	worker_socket = ends[0];
	return true;
}

/* Ends the worker, and returns its wait status, or 0 if that is lost. */
static int stop_worker(void)
{
	int status = 0;
	shutdown(worker_socket, SHUT_RDWR);
	close(worker_socket);
	while (waitpid(worker_pid, &status, 0) < 0 && errno == EINTR)
		continue;
	worker_pid = 0;
	return status;
}

/* In a container whose first process reaps nothing, an orphan would stay a zombie. */
__attribute__((destructor)) static void stop_worker_at_exit(void)
{
	if (pthread_mutex_trylock(&worker_lock) != 0)
		return;
	if (worker_pid && waitpid(worker_pid, NULL, WNOHANG) == 0)
		stop_worker();
	pthread_mutex_unlock(&worker_lock);
}

/* Returns -EPIPE if the worker has died, or -ENOMEM. */
static int ask_worker(const char *name, char **demangled)
{
	assert(worker_pid);
	size_t length;
	if (!demangle_worker_send(worker_socket, name, strlen(name)) ||
	    !demangle_worker_receive(worker_socket, &length, sizeof(length)) ||
	    length > LIMIT_NAME_BYTES)
		return -EPIPE;
	if (length == 0)
		return 0;

	char *text = malloc(length + 1);
	if (!text)
		return -ENOMEM;
	if (!demangle_worker_receive(worker_socket, text, length)) {
		free(text);
		return -EPIPE;
	}
	text[length] = '\0';
	*demangled = text;
	return 0;
}

/* A name is a kernel's identity, so it stays mangled only if the name itself is the cause. */
static int demangle_locked(const char *name, char **demangled)
{
	for (int attempt = 0; attempt < 2; attempt++) {
		if (!worker_pid && !start_worker())
			break;
		int rc = ask_worker(name, demangled);
		if (rc == 0 || demangle_worker_gave_up(stop_worker()))
			return 0;
		if (rc == -ENOMEM)
			break;
	}
	return -ENOMEM;
}

static void remember(const char *name, const char *demangled)
{
	size_t length = strlen(name);
	size_t bytes = sizeof(struct remembered) + length + strlen(demangled) + 2;
	if (remembered_bytes + bytes > MAX_REMEMBERED_BYTES) {
		HASH_RELEASE(remembered, free);
		remembered_bytes = 0;
	}
	struct remembered *entry = malloc(bytes);
	if (!entry)
		return;
	stpcpy(stpcpy(entry->texts, name) + 1, demangled);
	HASH_ADD(hh, remembered, texts, length, entry);
	if (HASH_ADDED(entry))
		remembered_bytes += bytes;
	else
		free(entry);
}

static int recall_or_demangle(const char *name, char **demangled)
{
	size_t length = strlen(name);
	struct remembered *entry;
	HASH_FIND(hh, remembered, name, length, entry);
	if (entry) {
		*demangled = strdup(entry->texts + length + 1);
		return *demangled ? 0 : -ENOMEM;
	}
	int rc = demangle_locked(name, demangled);
	if (*demangled)
		remember(name, *demangled);
	return rc;
}

int demangle(const char *name, char **demangled)
{
	*demangled = NULL;
	if (strncmp(name, "_Z", 2) != 0 ||
	    strnlen(name, DEMANGLE_MAX_INPUT_BYTES + 1) > DEMANGLE_MAX_INPUT_BYTES)
		return 0;

	pthread_mutex_lock(&worker_lock);
	int rc = recall_or_demangle(name, demangled);
	pthread_mutex_unlock(&worker_lock);
	return rc;
}
