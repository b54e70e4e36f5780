/*
 * bench_job STREAM SEED RATE SECONDS: one process of a job, which reports RATE kernels a second
 * through libkprof.so. It keeps to its timetable, and never waits for the daemon before its end.
 */
#include "client-lib/include/kprof.h"
#include "tests/bench/programs/stream.h"

#define TICKS_PER_SECOND 50

static void record(struct stream *stream)
{
	struct launch launch = stream_next(stream);
	const struct shape *shape = &launch.step->shape;
	/* A refusal is counted by the library, and shows in the daemon's answer. */
	kprof_kernel_record(&(struct kprof_kernel){
		.size = sizeof(struct kprof_kernel),
		.known = KPROF_KNOWN_STREAM | KPROF_KNOWN_SHARED_BYTES,
		.name = stream->trace->names[launch.step->name],
		.start_ns = launch.start_ns,
		.end_ns = launch.start_ns + launch.duration_ns,
		.stream = launch.step->stream,
		.correlation = launch.correlation,
		.grid = {shape->grid[0], shape->grid[1], shape->grid[2]},
		.block = {shape->block[0], shape->block[1], shape->block[2]},
		.registers = shape->registers,
		.dynamic_shared_bytes = shape->shared_bytes,
	});
}

int main(int argc, char **argv)
{
	expect(argc == 5, "run without STREAM SEED RATE SECONDS");
	uint64_t seed = number_of(argv[2]);
	uint64_t rate = number_of(argv[3]);
	uint64_t ticks = number_of(argv[4]) * TICKS_PER_SECOND;
	struct stream stream = stream_begin(trace_load(argv[1]), seed, clock_wall_ns());
	stream_set_rate(&stream, rate);
	char uuid[48];
	snprintf(uuid, sizeof(uuid), "GPU-00000000-0000-0000-0000-%012" PRIu64, seed);
	struct kprof_device device = {.size = sizeof(device), .uuid = uuid};
	expect(kprof_device_describe(&device) == 0, "describe the device");

	uint64_t begun_ns = clock_steady_ns();
	for (uint64_t tick = 1; tick <= ticks; tick++) {
		uint64_t due_ns = begun_ns + tick * SECOND_NS / TICKS_PER_SECOND;
		struct timespec due = {(time_t)(due_ns / SECOND_NS), (long)(due_ns % SECOND_NS)};
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		while (stream.count < tick * rate / TICKS_PER_SECOND)
			record(&stream);
	}
	uint64_t took_ns = clock_steady_ns() - begun_ns;
	expect(kprof_flush(300000) == 0, "have it all stored");
	printf("{\"count\": %" PRIu64 ", \"total_ns\": %" PRIu64 ", \"took_ns\": %" PRIu64 "}\n",
	       stream.count, stream.total_ns, took_ns);
	return EXIT_SUCCESS;
}
