/*
 * bench_feed DIR STREAM SOURCES RECORDS LIFE_S: sends through the library's sender, as fast as the
 * daemon stores. Eight sources run at a time, each on a GPU of its own.
 *
 * With a life of 0, each sends RECORDS on end. Otherwise each lives that long, and sends RECORDS
 * in every hour of the clock that it sees: a long history without all of its records.
 */
#include <string.h>
#include <sys/random.h>

#include "client-lib/sender/sender.h"
#include "proto/wire/limits.h"
#include "tests/bench/programs/stream.h"

#define GPUS 8

struct source {
	struct sender *sender;
	struct name *names;
	struct stream stream;
};

static struct source begin_source(const char *dir, const struct trace *trace, uint64_t number)
{
	uint8_t id[SOURCE_ID_BYTES];
	expect(getrandom(id, sizeof(id), 0) == sizeof(id), "make an id");
	char job[32];
	snprintf(job, sizeof(job), "job%" PRIu64, number / GPUS);
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.source_id = (ProtobufCBinaryData){sizeof(id), id};
	hello.job = job;
	hello.has_rank = true;
	hello.rank = number % GPUS;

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

static void send_records(struct source *source, uint64_t count)
{
	uint64_t values[COLUMN_COUNT];
	memset(values, 0xff, sizeof(values));
	values[COLUMN_DEVICE] = 0;
	for (uint64_t i = 0; i < count; i++) {
		struct launch launch = stream_next(&source->stream);
		values[COLUMN_START] = launch.start_ns;
		values[COLUMN_DURATION] = launch.duration_ns;
		values[COLUMN_STREAM] = launch.step->stream;
		values[COLUMN_CORRELATION] = launch.correlation;
		expect(sender_add(source->sender, &source->names[launch.step->name],
				  &launch.step->shape, values) == 0,
		       "send a record");
	}
}

static void send_in_turns(struct source *sources, size_t count, uint64_t records)
{
	for (uint64_t turn; records; records -= turn) {
		turn = records < LIMIT_BATCH_RECORDS ? records : LIMIT_BATCH_RECORDS;
		for (size_t i = 0; i < count; i++) {
			send_records(&sources[i], turn);
			expect(sender_seal(sources[i].sender, SEAL_PLAIN) == 0, "send a batch");
		}
	}
}

int main(int argc, char **argv)
{
	expect(argc == 6, "run without DIR STREAM SOURCES RECORDS LIFE_S");
	const struct trace *trace = trace_load(argv[2]);
	uint64_t source_count = number_of(argv[3]);
	uint64_t life_ns = number_of(argv[5]) * SECOND_NS;
	uint64_t time_ns = STREAM_EPOCH_NS;
	uint64_t records = 0;
	uint64_t total_ns = 0;
	for (uint64_t first = 0; first < source_count; first += GPUS) {
		struct source sources[GPUS];
		size_t count = source_count - first < GPUS ? source_count - first : GPUS;
		for (size_t i = 0; i < count; i++)
			sources[i] = begin_source(argv[1], trace, first + i);

		uint64_t death_ns = time_ns + life_ns;
		do {
			for (size_t i = 0; i < count; i++)
				sources[i].stream.end_ns = time_ns;
			send_in_turns(sources, count, number_of(argv[4]));
			time_ns += HOUR_NS - time_ns % HOUR_NS;
		} while (time_ns < death_ns);
		time_ns = life_ns ? death_ns : sources[0].stream.end_ns;

		for (size_t i = 0; i < count; i++)
			expect(sender_seal(sources[i].sender, SEAL_GOODBYE) == 0, "say goodbye");
		for (size_t i = 0; i < count; i++) {
			expect(sender_wait_stored(sources[i].sender) == 0, "have it all stored");
			records += sources[i].stream.count;
			total_ns += sources[i].stream.total_ns;
			sender_free(sources[i].sender);
			free(sources[i].names);
		}
	}
	print_result(records, total_ns, process_cpu_ns());
	return EXIT_SUCCESS;
}
