/*
 * bench_steps DIR STREAM RECORDS STEP_KERNELS HOST: eight sources send RECORDS
 * kernels each, as bench_feed does, with what their hosts did:
 *
 *     ranges     a range around each kernel's launch, and Optimizer.step after each STEP_KERNELS,
 *                and a collective for each of NCCL's kernels
 *     launches   the same, and each kernel's launch call
 */
#include <string.h>

#include "proto/model/collectives.h"
#include "proto/wire/limits.h"
#include "tests/bench/programs/source.h"

#define OPERATOR_COUNT 4
#define NAME_OF(kind_, text_)                                                                   \
	{                                                                                       \
		.kind = KPROF__KIND__KIND_##kind_, .text = (text_), .length = sizeof(text_) - 1 \
	}

static struct name operators[OPERATOR_COUNT] = {
	NAME_OF(RANGE, "aten::mm"), NAME_OF(RANGE, "aten::add"), NAME_OF(RANGE, "aten::copy_"),
	NAME_OF(RANGE, "aten::relu")};
static struct name optimizer = NAME_OF(RANGE, "Optimizer.step#Adam.step");
static struct name launch_call = NAME_OF(LAUNCH, "cudaLaunchKernel");
static struct name all_reduce = NAME_OF(COLLECTIVE, "AllReduce");

static void add_collective(struct source *source, struct launch launch)
{
	uint64_t values[COLUMN_COUNT];
	memset(values, 0xff, sizeof(values));
	values[COLUMN_START] = launch.start_ns;
	values[COLUMN_DURATION] = launch.duration_ns;
	values[COLUMN_DEVICE] = 0;
	values[COLUMN_STREAM] = launch.step->stream;
	values[COLUMN_BYTES] = 25U << 20;
	const struct kprof_metric calls = {COLLECTIVE_CALLS, 1};
	expect(sender_add_measured(source->sender, &all_reduce, &shape_none, values, &calls, 1) ==
		       0,
	       "send a collective");
}

static void add_host_record(struct source *source, struct name *name, uint64_t start_ns,
			    uint64_t duration_ns, uint64_t correlation)
{
	uint64_t values[COLUMN_COUNT];
	memset(values, 0xff, sizeof(values));
	values[COLUMN_START] = start_ns;
	values[COLUMN_DURATION] = duration_ns;
	values[COLUMN_THREAD] = 1;
	values[COLUMN_CORRELATION] = correlation;
	expect(sender_add(source->sender, name, &shape_none, values) == 0, "send a host record");
}

static void send_kernel(struct source *source, uint64_t step_kernels, bool with_launches)
{
	struct launch launch = stream_next(&source->stream);
	uint64_t count = source->stream.count;
	/* The stream's own random number varies the host's times. */
	uint64_t call_ns = 3000 + (source->stream.random >> 54);
	uint64_t start_ns = launch.start_ns - 2 * call_ns;
	source_add(source, launch);
	if (strncmp(source->names[launch.step->name].text, "nccl", strlen("nccl")) == 0)
		add_collective(source, launch);
	if (count % step_kernels == 1)
		add_host_record(source, &optimizer, start_ns - 2000, 1000, VALUE_UNKNOWN);
	add_host_record(source, &operators[launch.step->name % OPERATOR_COUNT], start_ns - 500,
			call_ns + 1000, VALUE_UNKNOWN);
	if (with_launches)
		add_host_record(source, &launch_call, start_ns, call_ns, launch.correlation);
}

int main(int argc, char **argv)
{
	expect(argc == 6, "run without DIR STREAM RECORDS STEP_KERNELS HOST");
	const struct trace *trace = trace_load(argv[2]);
	uint64_t records = number_of(argv[3]);
	uint64_t step_kernels = number_of(argv[4]);
	bool with_launches = strcmp(argv[5], "launches") == 0;
	struct source sources[SOURCE_GPUS];
	for (size_t i = 0; i < SOURCE_GPUS; i++)
		sources[i] = source_begin(argv[1], trace, i);
	for (uint64_t done = 0; done < records; done += LIMIT_BATCH_RECORDS) {
		for (struct source *source = sources; source < sources + SOURCE_GPUS; source++) {
			for (uint64_t i = done; i < records && i < done + LIMIT_BATCH_RECORDS; i++)
				send_kernel(source, step_kernels, with_launches);
			expect(sender_seal(source->sender, SEAL_PLAIN) == 0, "send a batch");
		}
	}
	uint64_t total_ns = 0;
	for (size_t i = 0; i < SOURCE_GPUS; i++) {
		expect(sender_seal(sources[i].sender, SEAL_GOODBYE) == 0, "say goodbye");
		source_end(&sources[i]);
		total_ns += sources[i].stream.total_ns;
	}
	print_result(SOURCE_GPUS * records, total_ns, process_cpu_ns());
	return EXIT_SUCCESS;
}
