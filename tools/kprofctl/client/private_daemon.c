/*
 * Starts and stops the private daemon. Three processes take part:
 *
 *     kprofctl --forks--> reaper --forks--> kprofd --private
 *
 * kprofctl holds the pipe that is the daemon's stdin, and the daemon exits when that closes. The
 * daemon writes "ready" to its stdout once it listens. The reaper waits for the daemon, removes the
 * socket folder and exits with the daemon's status.
 */
#include "tools/kprofctl/client/private_daemon.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/descriptors.h"
#include "tools/kprofctl/client/installation.h"
#include "tools/kprofctl/output/report.h"

#define READY "ready\n"

static const int ending_signals[] = {SIGHUP, SIGINT, SIGTERM};

/* These are global because the signal handler needs them. */
static volatile sig_atomic_t reaper_pid;
static volatile sig_atomic_t daemon_stdin_fd = -1;

static int wait_for_exit(pid_t pid)
{
	int status = 0;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

static int close_stdin_and_wait(void)
{
	int fd = daemon_stdin_fd;
	daemon_stdin_fd = -1;
	if (fd >= 0)
		close(fd);
	int status = reaper_pid > 0 ? wait_for_exit(reaper_pid) : 0;
	reaper_pid = 0;
	return status;
}

/* Waits for the daemon, so that the next command finds the file free. A second signal ends it. */
static void stop_and_die(int number)
{
	close_stdin_and_wait();
	raise(number);
}

static void catch_ending_signals(void)
{
	struct sigaction action = {.sa_handler = stop_and_die,
				   .sa_flags = SA_RESETHAND | SA_NODEFER};
	for (size_t i = 0; i < ARRAY_LENGTH(ending_signals); i++) {
		struct sigaction old;
		if (sigaction(ending_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(ending_signals[i], &action, NULL);
	}
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	remove(path);
	return 0;
}

static void remove_folder(const char *dir)
{
	nftw(dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static _Noreturn void become_daemon(char *const *command)
{
	sigset_t none;
	sigemptyset(&none);
	for (size_t i = 0; i < ARRAY_LENGTH(ending_signals); i++)
		signal(ending_signals[i], SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execv(command[0], command);
	report_note("cannot start %s: %s", command[0], strerror(errno));
	_exit(STATUS_FAILED);
}

/* All signals are blocked here, so only SIGKILL ends the reaper before its daemon. */
static _Noreturn void become_daemon_reaper(char *const *command, const char *dir, int in_fd,
					   int out_fd)
{
	setsid();
	signal(SIGCHLD, SIG_DFL);
	dup2(in_fd, STDIN_FILENO);
	dup2(out_fd, STDOUT_FILENO);
	descriptors_close_from(STDERR_FILENO + 1);

	pid_t pid = fork();
	if (pid == 0)
		become_daemon(command);
	if (pid < 0)
		report_note("cannot start %s: %s", command[0], strerror(errno));
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	int status = pid < 0 ? STATUS_FAILED : wait_for_exit(pid);
	remove_folder(dir);
	_exit(status);
}

static int make_folder_in(const char *parent, char dir[PATH_MAX])
{
	char absolute[PATH_MAX];
	if (!realpath(parent, absolute))
		return -errno;
	if (snprintf(dir, PATH_MAX, "%s/kprof-XXXXXX", absolute) >= PATH_MAX)
		return -ENAMETOOLONG;
	return mkdtemp(dir) ? 0 : -errno;
}

static int make_folder(char dir[PATH_MAX])
{
	const char *parent = getenv("TMPDIR");
	if (parent && make_folder_in(parent, dir) == 0)
		return STATUS_OK;
	int rc = make_folder_in("/tmp", dir);
	if (rc < 0)
		return report_failure("cannot make a folder for sockets in /tmp: %s; "
				      "set TMPDIR to one that can be written",
				      strerror(-rc));
	return STATUS_OK;
}

/* Returns the descriptor on which the daemon says that it is ready, or a negative errno. */
static int start_daemon_reaper(char *const *command, const char *dir)
{
	int in[2];
	int out[2];
	if (pipe2(in, O_CLOEXEC) < 0)
		return -errno;
	daemon_stdin_fd = in[1];
	if (pipe2(out, O_CLOEXEC) < 0) {
		int rc = -errno;
		close(in[0]);
		return rc;
	}

	pid_t pid = fork();
	if (pid == 0)
		become_daemon_reaper(command, dir, in[0], out[1]);
	int rc = pid < 0 ? -errno : out[0];
	close(in[0]);
	close(out[1]);
	if (pid < 0)
		close(out[0]);
	reaper_pid = pid;
	return rc;
}

static int start_in_new_folder(char *const *command, char dir[PATH_MAX], int *ready_fd)
{
	sigset_t all;
	sigset_t old;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &old);
	int status = make_folder(dir);
	if (status == STATUS_OK)
		*ready_fd = start_daemon_reaper(command, dir);
	if (status == STATUS_OK && *ready_fd < 0) {
		close_stdin_and_wait();
		remove_folder(dir);
		status = report_failure("cannot start %s: %s", command[0], strerror(-*ready_fd));
	}
	catch_ending_signals();
	sigprocmask(SIG_SETMASK, &old, NULL);
	return status;
}

int private_daemon_start(const char *const flags[PRIVATE_DAEMON_MAX_FLAGS], char dir[PATH_MAX])
{
	assert(reaper_pid <= 0);
	char daemon[PATH_MAX];
	int rc = installation_find(INSTALLED_DAEMON, daemon);
	if (rc < 0)
		return report_failure("cannot find %s: %s; kprofd belongs beside kprofctl", daemon,
				      strerror(-rc));

	char *command[4 + PRIVATE_DAEMON_MAX_FLAGS + 1] = {daemon, "--private", "--dir", dir};
	memcpy(&command[4], flags, PRIVATE_DAEMON_MAX_FLAGS * sizeof(*flags));
	int ready_fd = -1;
	int status = start_in_new_folder(command, dir, &ready_fd);
	if (status != STATUS_OK)
		return status;

	char line[sizeof(READY)] = "";
	while (read(ready_fd, line, sizeof(line) - 1) < 0 && errno == EINTR)
		continue;
	close(ready_fd);
	if (strcmp(line, READY) == 0)
		return STATUS_OK;
	status = private_daemon_stop();
	return status == STATUS_OK ? report_failure("%s ended before it was ready", daemon)
				   : status;
}

int private_daemon_stop(void)
{
	int status = close_stdin_and_wait();
	if (status > STATUS_SIGNALLED)
		return report_failure("the private kprofd was ended by a signal: %s",
				      strsignal(status - STATUS_SIGNALLED));
	/* With status 1 or 2 it has said why itself. */
	if (status > STATUS_USAGE)
		return report_failure("the private kprofd ended with status %d", status);
	return status;
}
