/* What programs do that a library inside them has to survive. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/client/client.h"

#define HIGHEST_NUMBER 1000
#define WAIT_MS 60000

/* forks COUNT: each child records one kernel and exits. */
void hazard_forks(char **words)
{
	for (uint64_t left = client_number(words[0]); left > 0; left--) {
		pid_t child = fork();
		if (child == 0) {
			workload_kernel("child", 1);
			exit(0);
		}
		int status;
		EXPECT(waitpid(child, &status, 0) == child && status == 0);
	}
}

/*
 * Closes every descriptor, and puts a socket of its own under each number that the library had.
 * That socket's other end must get nothing, and what was sent to it must stay unread.
 */
void hazard_close_all(char **words)
{
	(void)words;
	int highest = HIGHEST_NUMBER;
	while (fcntl(highest, F_GETFD) < 0)
		highest--;
	EXPECT(highest > STDERR_FILENO + 2);
	for (int fd = STDERR_FILENO + 1; fd < highest; fd++)
		close(fd);
	int pair[2];
	EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	EXPECT(write(pair[1], "p", 1) == 1);
	EXPECT(dup2(pair[0], highest) == highest);

	workload_kernel("after", 1);
	EXPECT(kprof_flush(WAIT_MS) == 0);
	char byte;
	EXPECT(read(pair[1], &byte, 1) < 0 && errno == EAGAIN);
	EXPECT(read(highest, &byte, 1) == 1 && byte == 'p');
	close(pair[0]);
	close(pair[1]);
	close(highest);
}

/* A signal that this thread waits for would end the program if the library's thread took it. */
void hazard_signals(char **words)
{
	(void)words;
	sigset_t wanted;
	EXPECT(pthread_sigmask(SIG_BLOCK, NULL, &wanted) == 0 && !sigismember(&wanted, SIGTERM));
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGTERM);
	EXPECT(pthread_sigmask(SIG_BLOCK, &wanted, NULL) == 0);
	EXPECT(kill(getpid(), SIGTERM) == 0);
	EXPECT(kprof_flush(WAIT_MS) == 0);
	EXPECT(sigwaitinfo(&wanted, NULL) == SIGTERM);
}

static bool recording_at_exit;

static void record_late(void)
{
	workload_kernel("late", 1);
}

static __attribute__((destructor)) void record_later(void)
{
	if (recording_at_exit)
		record_late();
}

void hazard_record_at_exit(char **words)
{
	(void)words;
	recording_at_exit = true;
	EXPECT(atexit(record_late) == 0);
}
