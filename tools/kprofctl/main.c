/* The entry point of kprofctl. It parses the command line and runs the command that it names. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "tools/kprofctl/cli/help.h"
#include "tools/kprofctl/cli/invocation.h"
#include "tools/kprofctl/command_list.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/report.h"

/*
 * Keeps a socket from taking the number of a closed standard stream. The filler can be neither read
 * nor written, and a program that we start finds the stream closed, as we did.
 */
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/", O_PATH | O_CLOEXEC);
}

static void do_nothing(int number)
{
	(void)number;
}

/*
 * Makes a write fail instead of ending the process with that signal. Unlike SIG_IGN, a handler is
 * not inherited by a program that we start.
 */
static void survive(int number)
{
	struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
	struct sigaction old;
	if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
		sigaction(number, &action, NULL);
}

static int dispatch(const struct invocation *invocation)
{
	if (invocation->version)
		puts("kprofctl " KPROF_VERSION_TEXT);
	else if (!invocation->command)
		help_print_overview(command_list);
	else if (invocation->help)
		help_print_command(invocation->command);
	else
		return invocation->command->run(invocation);
	return STATUS_OK;
}

static int check_stdout(int status)
{
	if (status == STATUS_READER_LEFT)
		return STATUS_OK;
	errno = 0;
	if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE || status != STATUS_OK)
		return status;
	return report_failure("cannot write the output: %s", strerror(errno ? errno : EIO));
}

int main(int argc, char **argv)
{
	fill_closed_streams();
	survive(SIGPIPE);
	survive(SIGXFSZ);
	escape_setup();

	struct invocation invocation;
	int status =
		invocation_parse(command_list, argv + (argc > 0), clock_wall_ns(), &invocation);
	if (status == STATUS_OK)
		status = dispatch(&invocation);
	invocation_release(&invocation);
	return check_stdout(status);
}
