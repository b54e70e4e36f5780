/* Uses the C API as its command line says: `client record saxpy 100 flush 5000 exit 3`. */
#include "tests/programs/client/client.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "tests/standin/quiet_fork.h"

void client_fail(const char *what)
{
	fprintf(stderr, "client: expected %s\n", what);
	_exit(99);
}

uint64_t client_number(const char *word)
{
	return strtoull(word, NULL, 10);
}

static void configure(char **words)
{
	struct kprof_options options = {.size = sizeof(options),
					.buffer_bytes = client_number(words[0])};
	EXPECT(kprof_configure(&options) == 0);
}

static void set_job(char **words)
{
	EXPECT(kprof_job_set(words[0]) == 0);
}

static void set_rank(char **words)
{
	EXPECT(kprof_rank_set((uint32_t)client_number(words[0])) == 0);
}

static void set_label(char **words)
{
	EXPECT(kprof_label_set(words[0], words[1]) == 0);
}

static void set_variable(char **words)
{
	EXPECT(setenv(words[0], words[1], 1) == 0);
}

static void change_folder(char **words)
{
	EXPECT(chdir(words[0]) == 0);
}

static void flush(char **words)
{
	printf("flush %d\n", kprof_flush((uint32_t)client_number(words[0])));
}

static void mark_step(char **words)
{
	(void)words;
	EXPECT(kprof_step() == 0);
}

static void timed_kernel(char **words)
{
	struct kprof_kernel kernel = {.size = sizeof(kernel), .name = words[0]};
	EXPECT(kprof_kernel_begin(&kernel) == 0);
	usleep(100);
	EXPECT(kprof_kernel_end() == 0);
}

static void print(char **words)
{
	puts(words[0]);
}

static void wait_for_line(char **words)
{
	(void)words;
	char byte;
	EXPECT(read(STDIN_FILENO, &byte, 1) >= 0);
}

static void print_peak_memory(char **words)
{
	(void)words;
	/* Not getrusage, whose peak includes the parent's from before the exec. */
	FILE *status = fopen("/proc/self/status", "r");
	EXPECT(status);
	char line[256];
	while (fgets(line, sizeof(line), status))
		if (strncmp(line, "VmHWM:", 6) == 0)
			printf("%lu\n", client_number(line + 6) << 10);
	fclose(status);
}

/* The child goes on with the next command, and the parent with the one after the next `exit`. */
static bool skipping;

static void fork_child(char **words)
{
	(void)words;
	pid_t child = quiet_fork();
	EXPECT(child >= 0);
	skipping = child > 0;
	if (child)
		printf("child %d\n", child);
}

static void reap(char **words)
{
	(void)words;
	int status;
	EXPECT(wait(&status) > 0 && status == 0);
}

static void exit_with(char **words)
{
	exit((int)client_number(words[0]));
}

static void end_main_thread(char **words)
{
	(void)words;
	pthread_exit(NULL);
}

static const struct command {
	const char *name;
	int words;
	void (*run)(char **words);
} commands[] = {
	{"configure", 1, configure},
	{"job", 1, set_job},
	{"rank", 1, set_rank},
	{"label", 2, set_label},
	{"setenv", 2, set_variable},
	{"chdir", 1, change_folder},
	{"flush", 1, flush},
	{"end_step", 0, mark_step},
	{"timed_kernel", 1, timed_kernel},
	{"print", 1, print},
	{"wait", 0, wait_for_line},
	{"memory", 0, print_peak_memory},
	{"fork", 0, fork_child},
	{"reap", 0, reap},
	{"exit", 1, exit_with},
	{"pthread_exit", 0, end_main_thread},
	{"record", 2, workload_record},
	{"minutes", 3, workload_minutes},
	{"threads", 2, workload_threads},
	{"churn", 1, workload_churn},
	{"distinct", 3, workload_distinct},
	{"long_name", 2, workload_long_name},
	{"bad", 0, workload_bad},
	{"sample", 0, workload_sample},
	{"background", 1, workload_background},
	{"join", 0, workload_join},
	{"tally", 0, workload_tally},
	{"forks", 1, hazard_forks},
	{"close_all", 0, hazard_close_all},
	{"signals", 0, hazard_signals},
	{"record_at_exit", 0, hazard_record_at_exit},
	{"become", 1, limits_become},
	{"forbid_threads", 0, limits_forbid_threads},
	{"forbid_memory", 0, limits_forbid_memory},
	{"lift", 0, limits_lift},
	{"cost", 1, limits_print_cost},
	{"_exit", 0, limits_exit_abruptly},
	{"begin", 2, host_begin},
	{"end", 0, host_end},
	{"metric", 2, host_metric},
	{"timed", 1, host_timed},
	{"measured", 1, host_measured},
	{"collect", 1, host_collect},
	{"nest", 1, host_nest},
	{"profile", 2, host_profile},
	{"result", 0, host_result},
	{"check_cupti", 0, host_check_cupti},
#ifdef STANDIN_DRIVER_PATH
	{"cuda", 0, host_cuda},
	{"launch", 3, host_launch},
	{"event", 1, host_event},
#endif
};

int main(int count, char **words)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int next = 1; next < count;) {
		size_t i = 0;
		while (i < ARRAY_LENGTH(commands) && strcmp(commands[i].name, words[next]) != 0)
			i++;
		EXPECT(i < ARRAY_LENGTH(commands) && next + commands[i].words < count);
		if (skipping)
			skipping = commands[i].run != exit_with;
		else
			commands[i].run(words + next + 1);
		next += 1 + commands[i].words;
	}
	return 0;
}
