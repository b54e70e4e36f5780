/* Runs the idle child process that is asked whether it got a signal too. */
#include "tools/kprofctl/run/group_signal_probe.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "proto/util/descriptors.h"

/* The probe waits this long for a signal, since a sender may signal processes one by one. */
#define SIGNAL_WAIT_NS (50 * MILLISECOND_NS)
#define ANSWER_SECONDS 2

struct question {
	int number;
	pid_t sender;
};

/* Whoever picks processes by name must hit the probe when they hit the program, and only then. */
static void rename_process(char *const *command)
{
	prctl(PR_SET_NAME, "signal-probe");
	if (command[0] > program_invocation_name)
		memset(program_invocation_name, ' ',
		       (size_t)(command[0] - program_invocation_name));
}

static _Noreturn void answer_questions(int fd)
{
	struct question question;
	while (read(fd, &question, sizeof(question)) == sizeof(question)) {
		sigset_t wanted;
		sigemptyset(&wanted);
		sigaddset(&wanted, question.number);
		siginfo_t got;
		const struct timespec wait_limit = {.tv_nsec = SIGNAL_WAIT_NS};
		bool same = sigtimedwait(&wanted, &got, &wait_limit) > 0 &&
			    got.si_pid == question.sender;
		send(fd, &same, sizeof(same), MSG_NOSIGNAL);
	}
	_exit(0);
}

void group_signal_probe_start(struct group_signal_probe *probe, char *const *command)
{
	int ends[2];
	*probe = (struct group_signal_probe){.pid = -1, .fd = -1};
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	probe->pid = fork();
	if (probe->pid == 0) {
		dup2(ends[1], STDIN_FILENO);
		descriptors_close_from(STDOUT_FILENO);
		rename_process(command);
		answer_questions(STDIN_FILENO);
	}
	close(ends[1]);
	probe->fd = ends[0];
	const struct timeval limit = {.tv_sec = ANSWER_SECONDS};
	setsockopt(probe->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
}

bool group_signal_probe_also_got(const struct group_signal_probe *probe, const siginfo_t *signal)
{
	const struct question question = {signal->si_signo, signal->si_pid};
	bool same;
	if (send(probe->fd, &question, sizeof(question), MSG_NOSIGNAL | MSG_DONTWAIT) > 0 &&
	    TEMP_FAILURE_RETRY(recv(probe->fd, &same, sizeof(same), 0)) > 0)
		return same;
	/* A late answer would be taken for that of the next question. */
	shutdown(probe->fd, SHUT_RDWR);
	/* At least a terminal's signals can be told by their sender. */
	return signal->si_code == SI_KERNEL && signal->si_signo != SIGHUP;
}

void group_signal_probe_stop(struct group_signal_probe *probe)
{
	if (probe->fd >= 0)
		close(probe->fd);
	if (probe->pid > 0) {
		kill(probe->pid, SIGKILL);
		waitpid(probe->pid, NULL, 0);
	}
}
