/*
 * bench_buffers STREAM RECORDS kprof|walk: plays CUPTI's part, and hands full buffers to
 * libkprof.so, or to a client that only walks them. All threads' time counts.
 */
#include <string.h>

#include "client-lib/include/kprof.h"
#include "client-lib/tracers/cupti/injection.h"
#include "tests/bench/programs/idle_cupti.h"
#include "tests/bench/programs/stream.h"

/* A refused record would be cheaper than a kept one, so the daemon is let catch up. */
#define BUFFERS_PER_FLUSH 128

static uint64_t walked;

static void CUPTIAPI supply_buffer(uint8_t **buffer, size_t *bytes, size_t *max_records)
{
	static _Alignas(8) uint8_t only[128U << 10];
	*buffer = only;
	*bytes = sizeof(only);
	*max_records = 0;
}

static void CUPTIAPI walk(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
			  size_t valid_bytes)
{
	(void)context;
	(void)stream;
	(void)bytes;
	CUpti_Activity *record = NULL;
	while (cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == CUPTI_SUCCESS)
		walked++;
}

static void write_record(struct stream *stream, CUpti_ActivityKernel9 *record)
{
	struct launch launch = stream_next(stream);
	const struct shape *shape = &launch.step->shape;
	*record = (CUpti_ActivityKernel9){
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		.name = stream->trace->names[launch.step->name],
		.start = launch.start_ns,
		.end = launch.start_ns + launch.duration_ns,
		.streamId = launch.step->stream,
		.correlationId = (uint32_t)launch.correlation,
		.gridX = (int32_t)shape->grid[0],
		.gridY = (int32_t)shape->grid[1],
		.gridZ = (int32_t)shape->grid[2],
		.blockX = (int32_t)shape->block[0],
		.blockY = (int32_t)shape->block[1],
		.blockZ = (int32_t)shape->block[2],
		.registersPerThread = (uint16_t)shape->registers,
		.dynamicSharedMemory = (int32_t)shape->shared_bytes,
	};
}

int main(int argc, char **argv)
{
	expect(argc == 4, "run without STREAM RECORDS kprof|walk");
	struct stream stream = stream_begin(trace_load(argv[1]), 0, STREAM_EPOCH_NS);
	uint64_t count = number_of(argv[2]);
	bool traced = strcmp(argv[3], "kprof") == 0;
	CUpti_BuffersCallbackRequestFunc request = supply_buffer;
	CUpti_BuffersCallbackCompleteFunc complete = walk;

	uint64_t before_ns = process_cpu_ns();
	if (traced) {
		InitializeInjection();
		idle_cupti_callbacks(&request, &complete);
		expect(request && complete, "start the tracer");
	}
	for (uint64_t buffers = 1; stream.count < count; buffers++) {
		uint8_t *buffer;
		size_t bytes;
		size_t used = 0;
		request(&buffer, &bytes, &(size_t){0});
		for (; used + sizeof(CUpti_ActivityKernel9) <= bytes && stream.count < count;
		     used += sizeof(CUpti_ActivityKernel9))
			write_record(&stream, (CUpti_ActivityKernel9 *)(buffer + used));
		complete(NULL, 0, buffer, bytes, used);
		if (traced && (buffers % BUFFERS_PER_FLUSH == 0 || stream.count == count))
			expect(kprof_flush(300000) == 0, "have it all stored");
	}
	expect(traced || walked == count, "walk every record");
	print_result(stream.count, stream.total_ns, process_cpu_ns() - before_ns);
	return EXIT_SUCCESS;
}
