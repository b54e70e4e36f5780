/*
 * bench_nodes STREAM ROUNDS ROUND_MS DIR...: keeps eight sources connected to each daemon, each on
 * a GPU of its own. In each round every source launches each kernel of the trace once, at the
 * present time. So the daemons have as many rollups to send as busy nodes, but far fewer records.
 */
#include <sys/resource.h>
#include <unistd.h>

#include "tests/bench/programs/source.h"

#define FIRST_DIR 4

/* Sends the first launch of each name that the stream comes to, and counts those in *sent. */
static void send_each_kernel(struct source *source, const struct trace *trace, struct stream *sent)
{
	uint64_t start_ns = clock_wall_ns();
	bool *is_sent = calloc(trace->name_count, sizeof(*is_sent));
	expect(is_sent, "begin a round");
	for (size_t i = 0; i < trace->step_count; i++) {
		struct launch launch = stream_next(&source->stream);
		if (is_sent[launch.step->name])
			continue;
		is_sent[launch.step->name] = true;
		launch.start_ns = start_ns;
		start_ns += launch.duration_ns;
		source_add(source, launch);
		sent->count++;
		sent->total_ns += launch.duration_ns;
	}
	free(is_sent);
	expect(sender_seal(source->sender, SEAL_PLAIN) == 0 && sender_poll(source->sender, 0) == 0,
	       "send a batch");
}

int main(int argc, char **argv)
{
	expect(argc > FIRST_DIR, "run without STREAM ROUNDS ROUND_MS DIR...");
	struct rlimit files;
	expect(getrlimit(RLIMIT_NOFILE, &files) == 0, "read the limit on open files");
	files.rlim_cur = files.rlim_max;
	expect(setrlimit(RLIMIT_NOFILE, &files) == 0, "raise the limit on open files");

	const struct trace *trace = trace_load(argv[1]);
	size_t count = (size_t)(argc - FIRST_DIR) * SOURCE_GPUS;
	struct source *sources = calloc(count, sizeof(*sources));
	expect(sources, "make the sources");
	for (size_t i = 0; i < count; i++) {
		sources[i] = source_begin(argv[FIRST_DIR + i / SOURCE_GPUS], trace, i);
		expect(sender_poll(sources[i].sender, 0) == 0, "connect");
	}
	for (size_t i = 0; i < count; i++)
		expect(sender_wait_welcome(sources[i].sender, &(struct sender_welcome){0}) == 0,
		       "be welcomed");

	struct stream sent = {0};
	uint64_t due_ns = clock_steady_ns();
	for (uint64_t turn = 0; turn < number_of(argv[2]) * count; turn++) {
		send_each_kernel(&sources[turn % count], trace, &sent);
		due_ns += number_of(argv[3]) * MILLISECOND_NS / count;
		uint64_t now_ns = clock_steady_ns();
		if (due_ns > now_ns)
			usleep((useconds_t)((due_ns - now_ns) / 1000));
	}
	for (size_t i = 0; i < count; i++)
		expect(sender_seal(sources[i].sender, SEAL_GOODBYE) == 0 &&
			       sender_poll(sources[i].sender, 0) == 0,
		       "say goodbye");
	for (size_t i = 0; i < count; i++)
		source_end(&sources[i]);
	free(sources);
	print_result(sent.count, sent.total_ns, process_cpu_ns());
	return EXIT_SUCCESS;
}
