/* Loads a real trace's kernels, and repeats them with a little random variation. */
#include "tests/bench/programs/stream.h"

#include <stddef.h>

#define JITTER 0.03

const struct trace *trace_load(const char *path)
{
	static struct trace trace;
	FILE *file = fopen(path, "rbe");
	expect(file && fread(&trace, offsetof(struct trace, steps), 1, file) == 1,
	       "open the stream");
	trace.steps = calloc(trace.step_count, sizeof(*trace.steps));
	trace.names = calloc(trace.name_count, sizeof(*trace.names));
	expect(trace.steps && trace.names &&
		       fread(trace.steps, sizeof(*trace.steps), trace.step_count, file) ==
			       trace.step_count,
	       "read the stream's kernels");
	for (size_t i = 0; i < trace.name_count; i++)
		expect(getdelim(&trace.names[i], &(size_t){0}, '\0', file) > 0,
		       "read the stream's names");
	for (size_t i = 0; i < trace.step_count; i++)
		expect(trace.steps[i].lane < STREAM_LANES, "play so many CUDA streams");
	fclose(file);
	return &trace;
}

struct stream stream_begin(const struct trace *trace, uint64_t seed, uint64_t start_ns)
{
	return (struct stream){.trace = trace, .random = seed, .scale = 1, .end_ns = start_ns};
}

void stream_set_rate(struct stream *stream, uint64_t per_second)
{
	const struct trace *trace = stream->trace;
	stream->scale = (double)(trace->step_count * SECOND_NS) / (double)trace->length_ns /
			(double)per_second;
}

static int64_t jittered(struct stream *stream, int64_t time_ns)
{
	/* Knuth's 64-bit generator, whose upper half is good. */
	stream->random = stream->random * 6364136223846793005U + 1442695040888963407U;
	double unit = (int32_t)(stream->random >> 32) * 0x1p-31;
	return (int64_t)((double)time_ns * stream->scale * (1 + JITTER * unit));
}

struct launch stream_next(struct stream *stream)
{
	const struct trace *trace = stream->trace;
	for (size_t lane = 0; stream->next == 0 && lane < STREAM_LANES; lane++)
		stream->lane_ends_ns[lane] = stream->end_ns;

	const struct step *step = &trace->steps[stream->next];
	uint64_t *end_ns = &stream->lane_ends_ns[step->lane];
	struct launch launch = {step, *end_ns + (uint64_t)jittered(stream, step->gap_ns), 0,
				stream->correlation + step->correlation};
	launch.duration_ns = (uint64_t)jittered(stream, step->duration_ns);
	*end_ns = launch.start_ns + launch.duration_ns;
	if (*end_ns > stream->end_ns)
		stream->end_ns = *end_ns;
	if (++stream->next == trace->step_count) {
		stream->next = 0;
		stream->correlation += trace->correlations;
	}
	stream->count++;
	stream->total_ns += launch.duration_ns;
	return launch;
}
