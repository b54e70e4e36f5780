/*
 * bench_history DIR HOURS NAMES LIFE_HOURS KILLED: sends the history of a busy node that ends at
 * the present, as fast as the daemon stores it. Eight processes each run every name twice an hour.
 * They are replaced by a new job every LIFE_HOURS. If KILLED is 1, none of them exits cleanly.
 */
#include <sys/param.h>

#include "tests/bench/programs/source.h"

#define CALLS_PER_HOUR 2

/* Each kernel follows the last after a millisecond, and they take from 2 to 130 microseconds. */
static const struct trace *make_trace(uint64_t name_count)
{
	static struct trace trace;
	trace = (struct trace){name_count,
			       name_count,
			       name_count * MILLISECOND_NS,
			       name_count,
			       calloc(name_count, sizeof(struct step)),
			       calloc(name_count, sizeof(char *))};
	expect(trace.steps && trace.names, "make the kernels");
	for (uint32_t i = 0; i < name_count; i++) {
		trace.steps[i] = (struct step){MILLISECOND_NS,   2000 + i % 64 * 2000, i, i,
					       .correlation = i, .shape = shape_none};
		expect(asprintf(&trace.names[i], "kernel_%u", i) > 0, "name a kernel");
	}
	return &trace;
}

static void send_hour(struct source *source, uint64_t start_ns, enum seal seal)
{
	source->stream.end_ns = start_ns;
	for (uint64_t i = 0; i < CALLS_PER_HOUR * source->stream.trace->step_count; i++)
		source_add(source, stream_next(&source->stream));
	expect(sender_seal(source->sender, seal) == 0, "send a batch");
}

int main(int argc, char **argv)
{
	expect(argc == 6, "run without DIR HOURS NAMES LIFE_HOURS KILLED");
	uint64_t hours = number_of(argv[2]);
	const struct trace *trace = make_trace(number_of(argv[3]));
	uint64_t life_hours = number_of(argv[4]);
	enum seal last_seal = number_of(argv[5]) ? SEAL_FLUSH : SEAL_GOODBYE;
	uint64_t first_ns = (clock_wall_ns() / HOUR_NS - hours) * HOUR_NS;
	uint64_t records = 0;
	uint64_t total_ns = 0;
	for (uint64_t hour = 0, number = 0; hour < hours;) {
		struct source sources[SOURCE_GPUS];
		for (size_t i = 0; i < SOURCE_GPUS; i++)
			sources[i] = source_begin(argv[1], trace, number++);
		for (uint64_t end = MIN(hour + life_hours, hours); hour < end; hour++)
			for (size_t i = 0; i < SOURCE_GPUS; i++)
				send_hour(&sources[i], first_ns + hour * HOUR_NS,
					  hour + 1 == end ? last_seal : SEAL_PLAIN);
		for (size_t i = 0; i < SOURCE_GPUS; i++) {
			source_end(&sources[i]);
			records += sources[i].stream.count;
			total_ns += sources[i].stream.total_ns;
		}
	}
	print_result(records, total_ns, process_cpu_ns());
	return EXIT_SUCCESS;
}
