/*
 * bench_durations STREAM SOURCES RECORDS: prints the records of bench_feed as CSV, with a number
 * for each pair of name and shape, and the duration.
 */
#include "tests/bench/programs/stream.h"

/* printf would take most of the benchmark's time. */
static char *prepend_number(char *text, uint64_t number)
{
	do
		*--text = (char)('0' + number % 10);
	while (number /= 10);
	return text;
}

int main(int argc, char **argv)
{
	expect(argc == 4, "run without STREAM SOURCES RECORDS");
	const struct trace *trace = trace_load(argv[1]);
	uint64_t records = number_of(argv[3]);
	for (uint64_t source = 0; source < number_of(argv[2]); source++) {
		struct stream stream = stream_begin(trace, source, STREAM_EPOCH_NS);
		while (stream.count < records) {
			struct launch launch = stream_next(&stream);
			char line[48];
			char *end = line + sizeof(line);
			end[-1] = '\n';
			char *text = prepend_number(end - 1, launch.duration_ns);
			*--text = ',';
			text = prepend_number(text, launch.step->shape_number);
			fwrite_unlocked(text, 1, (size_t)(end - text), stdout);
		}
	}
	expect(fflush(stdout) == 0 && !ferror(stdout), "print the records");
	return EXIT_SUCCESS;
}
