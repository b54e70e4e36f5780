/* Forks the user's program, forwards signals to it, and passes on how it ended. */
#include "tools/kprofctl/run/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/run/group_signal_probe.h"

#define STATUS_CANNOT_EXECUTE 126
#define STATUS_NOT_FOUND 127

/* Job control stops this process together with the program, and faults are our own. */
static const int kept_signals[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS,
				   SIGFPE,  SIGILL,  SIGTRAP, SIGSYS};

struct signal_state {
	sigset_t mask;
	struct sigaction on_child;
};

static void take_signals(sigset_t *taken, struct signal_state *old)
{
	sigfillset(taken);
	for (size_t i = 0; i < ARRAY_LENGTH(kept_signals); i++)
		sigdelset(taken, kept_signals[i]);
	sigprocmask(SIG_BLOCK, taken, &old->mask);
	/* While SIGCHLD is ignored, no exit status is kept. */
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &old->on_child);
}

/* Our handlers go first, as exec would have them: a signal may be waiting. */
static void restore_for_program(const struct signal_state *old)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			signal(number, SIG_DFL);
	}
	sigaction(SIGCHLD, &old->on_child, NULL);
	sigprocmask(SIG_SETMASK, &old->mask, NULL);
}

int program_become(char *const *command)
{
	execvp(command[0], command);
	int error = errno;
	bool unknown = error == ENOENT && !strchr(command[0], '/');
	report_note("cannot run %s: %s", command[0],
		    unknown ? "not found in PATH" : strerror(error));
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
}

static pid_t start(char *const *command, const struct signal_state *old, bool *started)
{
	int failure[2];
	pid_t pid = pipe2(failure, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid < 0) {
		report_note("cannot start a process: %s; running %s in place, with no summary",
			    strerror(errno), command[0]);
		restore_for_program(old);
		_exit(program_become(command));
	}
	if (pid == 0) {
		restore_for_program(old);
		int status = program_become(command);
		(void)!write(failure[1], "", 1);
		_exit(status);
	}
	char byte;
	close(failure[1]);
	*started = TEMP_FAILURE_RETRY(read(failure[0], &byte, 1)) != 1;
	close(failure[0]);
	return pid;
}

static int relay_until_exit(pid_t pid, const sigset_t *taken,
			    const struct group_signal_probe *probe)
{
	int wait_status = 0;
	while (waitpid(pid, &wait_status, WNOHANG) == 0) {
		siginfo_t got;
		if (sigwaitinfo(taken, &got) < 0 || got.si_signo == SIGCHLD)
			continue;
		bool has_it = group_signal_probe_also_got(probe, &got) && getpgid(pid) == getpgrp();
		/* What the program sends to its parent is not meant for itself. */
		if (!has_it && got.si_pid != pid)
			kill(pid, got.si_signo);
	}
	return wait_status;
}

struct program_end program_run(char *const *command)
{
	sigset_t taken;
	struct signal_state old;
	struct program_end end = {0};
	struct group_signal_probe probe;
	take_signals(&taken, &old);
	group_signal_probe_start(&probe, command);
	pid_t pid = start(command, &old, &end.started);
	end.wait_status = relay_until_exit(pid, &taken, &probe);
	group_signal_probe_stop(&probe);

	/* What still waits was meant for the program, and must not cost the summary. */
	while (sigtimedwait(&taken, NULL, &(struct timespec){0}) > 0)
		continue;
	sigprocmask(SIG_SETMASK, &old.mask, NULL);
	return end;
}

int program_end_alike(struct program_end end)
{
	if (!WIFSIGNALED(end.wait_status))
		return WEXITSTATUS(end.wait_status);

	int number = WTERMSIG(end.wait_status);
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, number);
	/* Our core file must not replace the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	/* Process 1 of a container cannot die of its own signal. */
	return STATUS_SIGNALLED + number;
}
