/*
 * bench_devices DIR STREAM RECORDS: one source sends RECORDS kernels for each of its eight GPUs, as
 * a process of JAX does. Each batch has some of every GPU.
 */
#include "proto/wire/limits.h"
#include "tests/bench/programs/source.h"

int main(int argc, char **argv)
{
	expect(argc == 4, "run without DIR STREAM RECORDS");
	const struct trace *trace = trace_load(argv[2]);
	uint64_t records = number_of(argv[3]);
	struct source source = source_begin(argv[1], trace, 0);
	struct stream streams[SOURCE_GPUS];
	for (size_t i = 0; i < SOURCE_GPUS; i++)
		streams[i] = stream_begin(trace, i, STREAM_EPOCH_NS);
	for (uint64_t done = 1; done <= records; done++) {
		for (source.device = 0; source.device < SOURCE_GPUS; source.device++)
			source_add(&source, stream_next(&streams[source.device]));
		if (done % (LIMIT_BATCH_RECORDS / SOURCE_GPUS) == 0)
			expect(sender_seal(source.sender, SEAL_PLAIN) == 0, "send a batch");
	}
	expect(sender_seal(source.sender, SEAL_GOODBYE) == 0, "say goodbye");
	source_end(&source);
	uint64_t total_ns = 0;
	for (size_t i = 0; i < SOURCE_GPUS; i++)
		total_ns += streams[i].total_ns;
	print_result(SOURCE_GPUS * records, total_ns, process_cpu_ns());
	return EXIT_SUCCESS;
}
