/* A program that uses the stand-in GPU as a script tells it to. */
#include "tests/standin/calls.h"
#include "tests/standin/player/launches.h"
#include "tests/standin/player/process.h"
#include "tests/standin/player/profiler.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/standin/quiet_fork.h"

#define MAX_THREADS 256

static void play_print(const struct step *step)
{
	puts(step_text(step, "text") ?: "");
	fflush(stdout);
}

static void play_mark(const struct step *step)
{
	calls_note(__builtin_return_address(0), step_text(step, "text") ?: "mark", 0);
}

static void play_sleep(const struct step *step)
{
	usleep((useconds_t)(1000 * step_number(step, "ms", 0)));
}

static void play_wait(const struct step *step)
{
	(void)step;
	for (int c = 0; c != '\n' && c != EOF;)
		c = getchar();
}

static void play_repeat(const struct step *step)
{
	for (uint64_t i = 0; i < step_number(step, "count", 1); i++)
		script_play(step->body);
}

static void *run_thread(void *body)
{
	script_play(body);
	return NULL;
}

static void play_threads(const struct step *step)
{
	pthread_t threads[MAX_THREADS];
	uint64_t count = step_number(step, "count", 1);
	if (count > MAX_THREADS)
		step_fail(step, "too many", "threads");
	for (uint64_t i = 0; i < count; i++) {
		int error = pthread_create(&threads[i], NULL, run_thread, step->body);
		if (error)
			step_fail(step, "cannot start a thread", strerror(error));
	}
	for (uint64_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

/* Each thread joins those that it started. */
static _Thread_local pthread_t background[MAX_THREADS];
static _Thread_local size_t background_count;

static void play_background(const struct step *step)
{
	if (background_count == MAX_THREADS)
		step_fail(step, "too many", "threads");
	int error = pthread_create(&background[background_count++], NULL, run_thread, step->body);
	if (error)
		step_fail(step, "cannot start a thread", strerror(error));
}

static void play_join(const struct step *step)
{
	(void)step;
	while (background_count)
		pthread_join(background[--background_count], NULL);
}

static void play_fork(const struct step *step)
{
	int status;
	pid_t child = quiet_fork();
	if (child == 0) {
		script_play(step->body);
		exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		step_fail(step, "cannot run a child", strerror(errno));
	printf("child %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
	fflush(stdout);
}

static void play_exit(const struct step *step)
{
	int status = (int)step_number(step, "status", 0);
	if (step_number(step, "abrupt", 0))
		_exit(status);
	exit(status);
}

static void play_signal(const struct step *step)
{
	raise((int)step_number(step, "number", SIGTERM));
}

#define WORK_KEYS " count pace_us start end duration untimed state device stream correlation "

static const struct command commands[] = {
	{"init", play_init, " count ", false},
	{"kernel", play_kernel,
	 WORK_KEYS "name grid block registers static_shared dynamic_shared call ", false},
	{"memcpy", play_memcpy, WORK_KEYS "bytes direction source target ", false},
	{"memcpy2", play_memcpy2, WORK_KEYS "bytes peer ", false},
	{"memset", play_memset, WORK_KEYS "bytes target ", false},
	{"unknown", play_unknown, "", false},
	{"graph", play_graph, " id count correlation call ", true},
	{"drop", play_drop, " count ", false},
	{"sync", play_sync, "", false},
	{"unload", play_unload, "", false},
	{"hang", play_hang, "", false},
	{"exhaust_device_buffers", play_exhaust_device_buffers, "", false},
	{"shutdown", play_shutdown, "", false},
	{"load", play_load, " path ", false},
	{"subscribe", play_subscribe, "", false},
	{"load_kineto", play_load_kineto, " binding ", false},
	{"profile_start", play_profile_start, " as cpu_only ", false},
	{"profile_stop", play_profile_stop, "", false},
	{"profile_report", play_profile_report, "", false},
	{"memory", play_memory, "", false},
	{"deny_mprotect", play_deny_mprotect, "", false},
	{"print", play_print, " text ", false},
	{"mark", play_mark, " text ", false},
	{"sleep", play_sleep, " ms ", false},
	{"wait", play_wait, "", false},
	{"repeat", play_repeat, " count ", true},
	{"threads", play_threads, " count ", true},
	{"background", play_background, "", true},
	{"join", play_join, "", false},
	{"fork", play_fork, "", true},
	{"exit", play_exit, " status abrupt ", false},
	{"signal", play_signal, " number ", false},
	{0},
};

int main(int argc, char **argv)
{
	/* Stays reachable to the end, so that it is no leak. */
	static struct step *volatile script;
	if (argc != 2)
		errx(2, "usage: player SCRIPT");
	script = script_read(argv[1], commands);
	launches_load_driver();
	script_play(script);
	return EXIT_SUCCESS;
}
