/* Commands that put the program under the kernel's limits, or end it abruptly. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/client/client.h"

/* become UID. The limit on threads does not bind root. */
void limits_become(char **words)
{
	EXPECT(setuid((uid_t)client_number(words[0])) == 0);
}

static void set_soft_limit(int resource, bool lowest)
{
	struct rlimit limit;
	EXPECT(getrlimit(resource, &limit) == 0);
	limit.rlim_cur = lowest ? 0 : limit.rlim_max;
	EXPECT(setrlimit(resource, &limit) == 0);
}

void limits_forbid_threads(char **words)
{
	(void)words;
	set_soft_limit(RLIMIT_NPROC, true);
}

void limits_forbid_memory(char **words)
{
	(void)words;
	set_soft_limit(RLIMIT_AS, true);
}

void limits_lift(char **words)
{
	(void)words;
	set_soft_limit(RLIMIT_NPROC, false);
	set_soft_limit(RLIMIT_AS, false);
}

static double thread_cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* cost COUNT. Records that many kernels, and prints this thread's CPU time for each, in ns. */
void limits_print_cost(char **words)
{
	double before_ns = thread_cpu_ns();
	workload_record((char *[]){"k", words[0]});
	printf("%.1f\n", (thread_cpu_ns() - before_ns) / (double)client_number(words[0]));
}

void limits_exit_abruptly(char **words)
{
	(void)words;
	_exit(0);
}
