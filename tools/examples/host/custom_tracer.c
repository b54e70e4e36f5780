/*
 * A tracer for a device of your own. This device is a thread that works through a queue of commands
 * in its own time, and logs them while its tracing is on. The program never waits for it: stopping
 * the profiler does, so the last command is in the result.
 *
 *     cc custom_tracer.c -lkprof -pthread -o custom_tracer && ./custom_tracer
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <kprof_profiler.h>

#define ORDINAL 100
#define MAX_COMMANDS 64

struct command {
	const char *name;
	unsigned microseconds;
	bool logged;
	uint64_t start_ns;
	uint64_t end_ns;
};

struct device {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool tracing;
	bool closing;
	size_t collected;
	size_t finished;
	size_t submitted;
	struct command commands[MAX_COMMANDS];
};

static void *run_device(void *context)
{
	struct device *device = context;
	pthread_mutex_lock(&device->lock);
	while (!device->closing) {
		if (device->finished == device->submitted) {
			pthread_cond_wait(&device->changed, &device->lock);
			continue;
		}
		struct command *command = &device->commands[device->finished];
		command->logged = device->tracing;
		pthread_mutex_unlock(&device->lock);
		command->start_ns = kprof_clock_ns();
		usleep(command->microseconds);
		command->end_ns = kprof_clock_ns();
		pthread_mutex_lock(&device->lock);
		device->finished++;
		pthread_cond_broadcast(&device->changed);
	}
	pthread_mutex_unlock(&device->lock);
	return NULL;
}

static struct device *open_device(void)
{
	struct device *device = calloc(1, sizeof(*device));
	if (!device || pthread_mutex_init(&device->lock, NULL) ||
	    pthread_cond_init(&device->changed, NULL) ||
	    pthread_create(&device->thread, NULL, run_device, device))
		errx(1, "cannot open the device");
	return device;
}

static void submit(struct device *device, const char *name, unsigned microseconds)
{
	pthread_mutex_lock(&device->lock);
	if (device->submitted == MAX_COMMANDS)
		errx(1, "the queue is full");
	device->commands[device->submitted++] =
		(struct command){.name = name, .microseconds = microseconds};
	pthread_cond_broadcast(&device->changed);
	pthread_mutex_unlock(&device->lock);
}

static int set_flag(struct device *device, bool *flag, bool value)
{
	pthread_mutex_lock(&device->lock);
	*flag = value;
	pthread_cond_broadcast(&device->changed);
	pthread_mutex_unlock(&device->lock);
	return 0;
}

/* From here to main is the tracer. */

static int prepare(void *context)
{
	(void)context;
	struct kprof_device description = {
		.size = sizeof(description), .ordinal = ORDINAL, .name = "Sleepy accelerator"};
	return kprof_device_describe(&description);
}

static int start(void *context)
{
	struct device *device = context;
	return set_flag(device, &device->tracing, true);
}

static int synchronize(void *context)
{
	struct device *device = context;
	pthread_mutex_lock(&device->lock);
	while (device->finished < device->submitted)
		pthread_cond_wait(&device->changed, &device->lock);
	pthread_mutex_unlock(&device->lock);
	return 0;
}

static int stop(void *context)
{
	struct device *device = context;
	return set_flag(device, &device->tracing, false);
}

static int collect(void *context)
{
	struct device *device = context;
	pthread_mutex_lock(&device->lock);
	for (; device->collected < device->finished; device->collected++) {
		const struct command *command = &device->commands[device->collected];
		struct kprof_kernel kernel = {
			.size = sizeof(kernel),
			.name = command->name,
			.start_ns = command->start_ns,
			.end_ns = command->end_ns,
			.device = ORDINAL,
		};
		if (command->logged)
			kprof_kernel_record(&kernel);
	}
	pthread_mutex_unlock(&device->lock);
	return 0;
}

static void destroy(void *context)
{
	struct device *device = context;
	set_flag(device, &device->closing, true);
	pthread_join(device->thread, NULL);
	free(device);
}

int main(void)
{
	struct device *device = open_device();
	struct kprof_tracer tracer = {
		.size = sizeof(tracer),
		.context = device,
		.prepare = prepare,
		.start = start,
		.synchronize = synchronize,
		.stop = stop,
		.collect = collect,
		.destroy = destroy,
	};
	struct kprof_profiler_options options = {.size = sizeof(options),
						 .tracers = KPROF_TRACER_CUSTOM};
	struct kprof_profiler *profiler;
	submit(device, "load_weights", 5000);
	if (kprof_profiler_create(&options, &profiler) < 0 ||
	    kprof_profiler_add_tracer(profiler, &tracer, KPROF_OWNED) < 0 ||
	    kprof_profiler_prepare(profiler) < 0 || kprof_profiler_start(profiler) < 0)
		errx(1, "cannot start the profiler");

	for (int layer = 0; layer < 5; layer++) {
		submit(device, "convolve", 3000);
		submit(device, "activate", 500);
	}

	struct kprof_result *result;
	if (kprof_profiler_stop(profiler, &result) < 0)
		errx(1, "cannot stop the profiler");
	struct kprof_statistics times = {.size = sizeof(times)};
	for (uint64_t i = 0; kprof_result_kernel(result, i, &times) == 0; i++)
		printf("%s: %" PRIu64 " calls, %" PRIu64 " ns each\n", times.name, times.count,
		       times.avg_ns);
	kprof_result_free(result);
	kprof_profiler_free(profiler);
	return 0;
}
