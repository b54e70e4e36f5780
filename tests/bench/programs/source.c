/* Says hello as a rank with a GPU, and turns launches into records. */
#include "tests/bench/programs/source.h"

#include <string.h>
#include <sys/random.h>

#include "proto/wire/limits.h"

struct source source_begin(const char *dir, const struct trace *trace, uint64_t number)
{
	uint8_t id[SOURCE_ID_BYTES];
	expect(getrandom(id, sizeof(id), 0) == sizeof(id), "make an id");
	char job[32];
	snprintf(job, sizeof(job), "job%" PRIu64, number / SOURCE_GPUS);
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.source_id = (ProtobufCBinaryData){sizeof(id), id};
	hello.job = job;
	hello.has_rank = true;
	hello.rank = number % SOURCE_GPUS;

	char uuid[48];
	snprintf(uuid, sizeof(uuid), "GPU-00000000-0000-0000-0000-%012u", hello.rank);
	Kprof__Device device = KPROF__DEVICE__INIT;
	device.uuid = uuid;

	struct sender_options options = {dir, 16U << 20, .blocking = true, .patience_ms = 300000};
	struct source source = {.names = calloc(trace->name_count, sizeof(struct name)),
				.stream = stream_begin(trace, number, STREAM_EPOCH_NS)};
	expect(source.names && sender_new(&options, &hello, &source.sender) == 0 &&
		       sender_add_device(source.sender, &device) == 0,
	       "begin a source");
	for (size_t i = 0; i < trace->name_count; i++)
		source.names[i] =
			(struct name){.text = trace->names[i], .length = strlen(trace->names[i])};
	return source;
}

void source_add(struct source *source, struct launch launch)
{
	uint64_t values[COLUMN_COUNT];
	memset(values, 0xff, sizeof(values));
	values[COLUMN_DEVICE] = source->device;
	values[COLUMN_START] = launch.start_ns;
	values[COLUMN_DURATION] = launch.duration_ns;
	values[COLUMN_STREAM] = launch.step->stream;
	values[COLUMN_CORRELATION] = launch.correlation;
	expect(sender_add(source->sender, &source->names[launch.step->name], &launch.step->shape,
			  values) == 0,
	       "send a record");
}

void source_end(struct source *source)
{
	expect(sender_wait_stored(source->sender) == 0, "have it all stored");
	sender_free(source->sender);
	free(source->names);
}
