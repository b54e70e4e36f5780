/*
 * Sends the same random records with the library's shortcuts and without them, and compares the
 * bytes that reach a socket. So that these do not depend on timing, the linker puts the test in the
 * place of the sender thread and of the clock.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client-lib/base/lock.h"
#include "client-lib/buffer/chunk.h"
#include "client-lib/process/recorder.h"
#include "client-lib/tracers/host/frame_stack.h"
#include "client-lib/tracers/host/frames.h"
#include "client-lib/tracers/host/wanted.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/unit/client-lib/peer.h"
#include "tests/unit/unit.h"
#ifdef WITH_CUPTI
#include "client-lib/tracers/cupti/activity.h"
#endif

#define RECORDS 40000
#define NAMES 700
#define EPOCH_NS (1700000000 * SECOND_NS)

/* With the small queue, batches are short and most records are lost. */
static const size_t queue_sizes[] = {256U << 20, 100U << 10};

static struct sender *sender;
static bool shortcuts;
static uint64_t random_state;
static uint64_t steady_ns;
static char names[NAMES][24];

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __real_recorder_add_one(const struct record *record);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	if (!steady_ns)
		return __real_clock_gettime(clock, now);
	bool wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
	uint64_t time_ns = steady_ns + (wall ? EPOCH_NS : 0);
	*now = (struct timespec){(time_t)(time_ns / SECOND_NS), (long)(time_ns % SECOND_NS)};
	return 0;
}

void __wrap_process_start(void)
{
}

void __wrap_process_count_loss(Kprof__LossCause cause, uint64_t count, uint64_t first_ns,
			       uint64_t last_ns)
{
	sender_add_loss(sender, cause, count, first_ns > last_ns ? first_ns : last_ns);
}

struct chunk *__wrap_source_list_new_chunk(size_t capacity)
{
	struct chunk *chunk = malloc(sizeof(*chunk) + capacity + sizeof(struct record_entry));
	if (chunk)
		*chunk = (struct chunk){.capacity = capacity};
	return chunk;
}

void __wrap_chunk_queue_add(struct chunk *chunk)
{
	chunk_send_records(chunk, sender);
	free(chunk);
}

/* Without shortcuts, a record goes straight to the sender, with a name that it has never seen. */
int __wrap_recorder_add_one(const struct record *record)
{
	if (shortcuts)
		return __real_recorder_add_one(record);
	const struct record_values *given = &record->values;
	bool on_host = kind_is_on_host(record->kind);
	uint64_t values[COLUMN_COUNT];
	memset(values, 0xff, sizeof(values));
	values[COLUMN_START] = given->start_ns;
	values[COLUMN_DURATION] = given->end_ns - given->start_ns;
	values[COLUMN_CORRELATION] = given->correlation;
	if (on_host) {
		values[COLUMN_THREAD] = given->thread;
		values[COLUMN_DEPTH] = given->depth;
		values[COLUMN_SELF] = given->self_ns;
	} else {
		values[COLUMN_DEVICE] = given->device;
		values[COLUMN_STREAM] = given->stream;
		values[COLUMN_BYTES] = given->bytes;
		values[COLUMN_GRAPH] = given->graph;
		values[COLUMN_GRAPH_NODE] = given->graph_node;
	}
	struct name name = {.kind = record->kind,
			    .length = (uint32_t)strlen(record->name),
			    .text = record->name,
			    .category = record->category};
	return sender_add_measured(sender, &name, on_host ? &shape_none : &given->shape, values,
				   record->metrics, record->metric_count);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

static uint32_t below(uint32_t limit)
{
	return (uint32_t)(unit_random(&random_state) % limit);
}

static bool one_in(uint32_t count)
{
	return below(count) == 0;
}

/* A few names are most of the records, as in a real program. */
static const char *some_name(void)
{
	return names[below(one_in(4) ? NAMES : 5)];
}

/* A program may put another text at the address of a name, except within one buffer. */
static void rewrite_a_name(void)
{
	snprintf(names[below(5)], sizeof(names[0]), "rewritten %u", below(3));
}

static struct buffer read_wire(const struct peer *peer)
{
	lock_acquire();
	recorders_collect(false);
	lock_release();
	ck_assert_int_eq(sender_seal(sender, SEAL_GOODBYE), 0);
	sender_poll(sender, 0);
	int fd = accept4(peer->listener, NULL, NULL, SOCK_NONBLOCK);
	ck_assert_int_ge(fd, 0);
	struct buffer wire = {0};
	for (bool writing = true; writing;) {
		sender_poll(sender, 0);
		writing = sender_progress(sender).writing;
		uint8_t piece[1 << 16];
		for (ssize_t bytes; (bytes = read(fd, piece, sizeof(piece))) > 0;)
			buffer_append(&wire, piece, (size_t)bytes);
	}
	close(fd);
	return wire;
}

static struct buffer wire_of(void (*work)(void), size_t queue_bytes)
{
	struct peer *peer = peer_new();
	uint8_t id[SOURCE_ID_BYTES] = {1};
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.source_id = (ProtobufCBinaryData){.data = id, .len = sizeof(id)};
	struct sender_options options = {.dir = peer->dir, .max_queued_bytes = queue_bytes};
	ck_assert_int_eq(sender_new(&options, &hello, &sender), 0);
	random_state = 1;
	steady_ns = SECOND_NS;
	for (int i = 0; i < NAMES; i++)
		snprintf(names[i], sizeof(names[i]), "name %d", i);
	work();
	steady_ns = 0;
	struct buffer wire = read_wire(peer);
	sender_free(sender);
	peer_free(peer);
	return wire;
}

static void assert_same_bytes(void (*work)(void), size_t queue_bytes)
{
	shortcuts = true;
	struct buffer fast = wire_of(work, queue_bytes);
	shortcuts = false;
	struct buffer general = wire_of(work, queue_bytes);
	ck_assert_uint_gt(general.length, 50000);
	ck_assert_uint_eq(fast.length, general.length);
	ck_assert(memcmp(fast.data, general.data, fast.length) == 0);
	buffer_release(&fast);
	buffer_release(&general);
}

/* Each field differs from that of the usual shape by itself now and then. */
static struct shape some_shape(void)
{
	uint32_t fields[sizeof(struct shape) / sizeof(uint32_t)];
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
		fields[i] = 1 + (one_in(12) ? below(40) : 0);
	struct shape shape;
	memcpy(&shape, fields, sizeof(shape));
	return shape;
}

/* There are so many values that some meet in the same places of the table of templates. */
static void set_gpu_values(struct record *record)
{
	struct record_values *values = &record->values;
	values->device = one_in(8) ? below(500) : 0;
	values->stream = one_in(8) ? below(UINT32_MAX) : VALUE_UNKNOWN;
	values->graph = one_in(4) ? below(UINT32_MAX) : VALUE_UNKNOWN;
	values->graph_node = values->graph == VALUE_UNKNOWN ? VALUE_UNKNOWN : below(9);
	bool is_kernel = record->kind == KPROF__KIND__KIND_KERNEL;
	values->bytes = is_kernel ? VALUE_UNKNOWN : below(100000);
	values->shape = is_kernel ? some_shape() : shape_none;
}

static void add_records(void)
{
	static const Kprof__Kind others[] = {KPROF__KIND__KIND_MEMCPY, KPROF__KIND__KIND_MEMSET,
					     KPROF__KIND__KIND_RANGE, KPROF__KIND__KIND_LAUNCH};
	/* Variants of this name fill the dictionary, so that it starts again. */
	static char long_name[64U << 10];
	memset(long_name, 'x', sizeof(long_name) - 1);
	for (int i = 0; i < RECORDS; i++) {
		struct record record = {
			.kind = one_in(3) ? others[below(4)] : KPROF__KIND__KIND_KERNEL,
			.name = some_name(),
		};
		if (i > RECORDS / 2 && one_in(100)) {
			long_name[below(100)] = (char)('a' + below(20));
			record.name = long_name;
		}
		struct record_values *values = &record.values;
		values->start_ns = EPOCH_NS + (steady_ns += below(5000));
		values->end_ns = values->start_ns + below(100000);
		values->correlation = i < 1000 || one_in(9) ? VALUE_UNKNOWN : (uint64_t)i;
		if (kind_is_on_host(record.kind)) {
			values->thread = one_in(4) ? below(UINT32_MAX) : 1;
			values->depth = below(3);
			values->self_ns = below(100);
		} else {
			set_gpu_values(&record);
		}
		if (record.kind == KPROF__KIND__KIND_RANGE)
			record.category = one_in(2) ? "one" : "other";
		struct kprof_metric metric = {"flops", i};
		record.metrics = &metric;
		record.metric_count = one_in(8000);
		recorder_add_one(&record);
		if (one_in(500))
			rewrite_a_name();
	}
}

START_TEST(records_in_chunks_give_the_bytes_of_records_sent_one_by_one)
{
	assert_same_bytes(add_records, queue_sizes[_i]);
}

static void *start_nothing(void *context, uint32_t device)
{
	(void)device;
	return context;
}

static size_t measure_nothing(void *context, void *started, struct kprof_metric *values,
			      size_t capacity)
{
	(void)context, (void)started, (void)values, (void)capacity;
	return 0;
}

/* Without shortcuts, a range gets a frame even if nobody wants it. */
static void begin_range(const char *name, uint32_t level)
{
	if (shortcuts)
		kprof_range_begin(name, KPROF_CATEGORY_COMPUTE, level);
	else
		frames_begin_range(&frame_stack_api_ranges, name, "compute",
				   wanted_audiences(KPROF_TRACER_HOST, level));
}

static void end_range(void)
{
	if (shortcuts)
		kprof_range_end();
	else
		frames_end(frame_stack_find(), &frame_stack_api_ranges);
}

/* The ranges of the C API and of another owner cross each other, while the level changes. */
static void add_ranges(void)
{
	static const char other_owner;
	if (!shortcuts)
		kprof_collector_add(
			&(struct kprof_collector){.size = sizeof(struct kprof_collector),
						  .start = start_nothing,
						  .stop = measure_nothing});
	kprof_level_set(2);
	int open = 0;
	int others_open = 0;
	for (int i = 0; i < RECORDS || open || others_open; i++) {
		steady_ns += below(5000);
		bool may_begin = i < RECORDS && one_in(2);
		const char *name = some_name();
		if (one_in(100)) {
			kprof_level_set(below(4));
		} else if (one_in(300)) {
			kprof_metric_add("items", i);
		} else if (one_in(5)) {
			if (may_begin && others_open < 4)
				others_open += frames_begin_range(&other_owner, name, "nvtx",
								  AUDIENCE_STREAM) >= 0;
			else if (others_open)
				others_open -= frames_end(frame_stack_find(), &other_owner) >= 0;
		} else if (may_begin && open < 12) {
			begin_range(name, 1 + below(4));
			open++;
		} else if (open) {
			end_range();
			open--;
		}
	}
}

START_TEST(ranges_that_are_only_counted_give_the_bytes_of_ranges_with_frames)
{
	assert_same_bytes(add_ranges, queue_sizes[_i]);
}

START_TEST(the_dictionary_gives_the_same_numbers_if_it_forgets_its_recent_shapes)
{
	struct dictionary remembering = {0};
	struct dictionary forgetting = {0};
	struct name name = {.length = 1, .text = "k"};
	struct name other_name = {.length = 1, .text = "o"};
	int differences = 0;
	int number = 0;
	for (int i = 0; i < RECORDS; i++) {
		struct shape shape = some_shape();
		struct name *known = one_in(2) ? &name : &other_name;
		struct name fresh = {.length = known->length, .text = known->text};
		free(forgetting.recent);
		forgetting.recent = NULL;
		number = dictionary_intern(&forgetting, &fresh, &shape);
		differences += dictionary_intern(&remembering, known, &shape) != number;
	}
	ck_assert_int_ge(number, 0);
	ck_assert_int_eq(differences, 0);
	dictionary_reset(&remembering);
	dictionary_reset(&forgetting);
}

#ifdef WITH_CUPTI
static CUptiResult next_kernel(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + sizeof(CUpti_ActivityKernel9) : buffer;
	*record = (CUpti_Activity *)next;
	return next < buffer + valid_bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

/* Some have no name, no times, impossible times or a device over the limit. */
static void make_kernel(CUpti_ActivityKernel9 *kernel)
{
	struct shape shape = some_shape();
	*kernel = (CUpti_ActivityKernel9){
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		.gridX = (int32_t)shape.grid[0],
		.blockY = (int32_t)shape.block[1],
		.registersPerThread = (uint16_t)shape.registers,
		.staticSharedMemory = (int32_t)shape.static_shared_bytes,
		.dynamicSharedMemory = (int32_t)shape.shared_bytes,
	};
	kernel->name = one_in(50) ? NULL : some_name();
	kernel->start = one_in(50) ? 0 : EPOCH_NS + (steady_ns += below(5000));
	kernel->end = !kernel->start || one_in(50) ? 0 : kernel->start + below(100000) - 1000;
	kernel->deviceId = one_in(500) ? LIMIT_DEVICES : one_in(20);
	kernel->streamId = below(2);
	kernel->correlationId = below(1000);
	kernel->graphId = below(2);
	kernel->graphNodeId = kernel->graphId ? below(9) : 0;
}

static void add_buffers(void)
{
	static CUpti_ActivityKernel9 kernels[200];
	const struct library library = {.cuptiActivityGetNextRecord = next_kernel};
	for (size_t made = 0; made < RECORDS; made += ARRAY_LENGTH(kernels)) {
		rewrite_a_name();
		for (size_t i = 0; i < ARRAY_LENGTH(kernels); i++)
			make_kernel(&kernels[i]);
		/* A window to leave out, even an empty one, sends all records the general way. */
		struct activity_buffer read = {.unwanted_from_ns = 1,
					       .unwanted_until_ns = !shortcuts};
		if (one_in(2))
			read.timebase = (struct timebase){.ns_per_tick = 0.5,
							  .ticks = EPOCH_NS,
							  .wall_ns = EPOCH_NS + DAY_NS};
		activity_read(&library, (uint8_t *)kernels, sizeof(kernels), &read);
		/* What was found in the buffer must agree too. */
		sender_add_loss(sender, KPROF__LOSS_CAUSE__LOSS_LIMIT,
				2 * read.untimed_at_end + read.has_timed, EPOCH_NS);
		lock_acquire();
		recorders_collect(false);
		lock_release();
	}
}

START_TEST(cached_kernels_of_cupti_give_the_bytes_of_those_read_the_general_way)
{
	assert_same_bytes(add_buffers, queue_sizes[0]);
}
#endif

static void set_up(void)
{
	clearenv();
	setenv("KPROF_DIR", "/dev/null/kprof", 1);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_loop_test(tests, records_in_chunks_give_the_bytes_of_records_sent_one_by_one, 0,
			    ARRAY_LENGTH(queue_sizes));
	tcase_add_loop_test(tests,
			    ranges_that_are_only_counted_give_the_bytes_of_ranges_with_frames, 0,
			    ARRAY_LENGTH(queue_sizes));
	tcase_add_test(tests,
		       the_dictionary_gives_the_same_numbers_if_it_forgets_its_recent_shapes);
#ifdef WITH_CUPTI
	tcase_add_test(tests, cached_kernels_of_cupti_give_the_bytes_of_those_read_the_general_way);
#endif
}
