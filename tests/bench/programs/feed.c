/*
 * bench_feed DIR STREAM SOURCES RECORDS LIFE_S: sends through the library's sender, as fast as the
 * daemon stores. Eight sources run at a time, each on a GPU of its own.
 *
 * With a life of 0, each sends RECORDS on end. Otherwise each lives that long, and sends RECORDS
 * in every hour of the clock that it sees: a long history without all of its records.
 */
#include "proto/wire/limits.h"
#include "tests/bench/programs/source.h"

static void send_records(struct source *source, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		source_add(source, stream_next(&source->stream));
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
	for (uint64_t first = 0; first < source_count; first += SOURCE_GPUS) {
		struct source sources[SOURCE_GPUS];
		size_t count =
			source_count - first < SOURCE_GPUS ? source_count - first : SOURCE_GPUS;
		for (size_t i = 0; i < count; i++)
			sources[i] = source_begin(argv[1], trace, first + i);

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
			source_end(&sources[i]);
			records += sources[i].stream.count;
			total_ns += sources[i].stream.total_ns;
		}
	}
	print_result(records, total_ns, process_cpu_ns());
	return EXIT_SUCCESS;
}
