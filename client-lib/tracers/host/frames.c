/*
 * Keeps each thread's open ranges, and works out their durations, depths and self times.
 *
 * A thread has a stack with one frame for each begin that has not ended. A frame has an owner: the
 * C API, an NVTX domain, or a kernel that is timed on the host. An end closes the last frame of its
 * own owner, which need not be on top, since NVTX's domains nest apart from each other.
 *
 *   top      skipped    ranges that nobody wants, only counted in the thread's slot (skipping.h)
 *            unplaced   begins past MAX_DEPTH or with no memory, counted so that their ends match
 *            frames[count - 1]
 *   bottom   frames[0]
 *
 * Each begin and end reads the steady clock once, and adds the time since the last reading to the
 * innermost open range. That sum is the range's self time. The daemon and a profiler object (the
 * audiences) may want different ranges, so a frame has a depth and a self time for each.
 *
 * Frames are reused, so a range allocates nothing once the stack has been that deep. The C API's
 * usual range has a short path, in begin_plain_range and frames_end_range, with the same result.
 */
#include "client-lib/tracers/host/frames.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client-lib/base/keeping_errno.h"
#include "client-lib/base/wall_offset.h"
#include "client-lib/capture/capture.h"
#include "client-lib/process/recorder.h"
#include "client-lib/tracers/host/collectors.h"
#include "client-lib/tracers/host/skipping.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

#define MAX_DEPTH 1024
/* A longer name's buffer is not kept for the next range. */
#define KEPT_NAME_BYTES 4096
/* The index of AUDIENCE_STREAM. */
#define STREAM 0
_Static_assert(AUDIENCE_STREAM == 1 << STREAM, "an audience is a bit");

/* The stream and a profiler may want different ranges, so each has its own nesting. */
struct nesting {
	uint64_t depth;
	uint64_t self_ns;
};

struct frame {
	const void *owner;
	int owner_depth;
	unsigned audiences;
	struct record record;
	/* The record's start on the steady clock. */
	uint64_t began_ns;
	struct nesting nestings[AUDIENCE_COUNT];
	char *name;
	size_t name_capacity;
	struct measurement measurement;
	struct metrics metrics;
};

struct stack {
	/* Outermost first. Those from `count` to `made` are spare. */
	struct frame **frames;
	size_t count;
	size_t made;
	size_t capacity;
	/* This counts the begins above the frames that could not get one. */
	size_t unplaced;
	/* This is NULL if another thread holds the slot. */
	struct thread_slot *slot;
	uint64_t open_ranges[AUDIENCE_COUNT];
	/* Self time has been given out up to this steady time. */
	uint64_t charged_ns;
	uint64_t thread;
	/* A collector that opens ranges of its own must not come back in. */
	bool busy;
};

/* Its value is the stack. With no memory for one it is odd, and counts the unplaced begins. */
static pthread_key_t key;
static bool have_key;
/* The owner of the ranges of the C API. */
static const char api_ranges;

struct thread_slot skipping_thread_slots[1 << THREAD_SLOT_BITS];
atomic_uint_fast64_t skipping_profiled_below[2];

static atomic_uint_fast64_t *profiling_of(enum kprof_tracers tracer)
{
	return &skipping_profiled_below[tracer == KPROF_TRACER_NVTX];
}

void frames_start_profiling(enum kprof_tracers tracer, uint32_t level)
{
	*profiling_of(tracer) = (uint64_t)level + 1;
}

void frames_stop_profiling(enum kprof_tracers tracer)
{
	*profiling_of(tracer) = 0;
}

unsigned frames_audiences(enum kprof_tracers tracer, uint32_t level)
{
	return dispatch_audiences(switches_is_recording(FAMILY_RANGE) && level <= switches_level(),
				  level < *profiling_of(tracer));
}

/* gettid itself would need glibc 2.30. */
static uint64_t system_thread(void)
{
	return (uint64_t)syscall(SYS_gettid);
}

static void take_thread_slot(struct stack *stack)
{
	uintptr_t nobody = 0;
	struct thread_slot *slot = thread_slot_own();
	bool taken =
		thread_slot_is_own(slot) ||
		atomic_compare_exchange_strong(&slot->holder, &nobody, thread_slot_holder_id());
	stack->slot = taken ? slot : NULL;
	if (taken)
		slot->count = slot->most = 0;
}

static uintptr_t stackless_begins(void)
{
	uintptr_t value = have_key ? (uintptr_t)pthread_getspecific(key) : 0;
	return value & 1 ? value >> 1 : 0;
}

static void set_stackless_begins(uintptr_t count)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	pthread_setspecific(key, count ? (void *)(count << 1 | 1) : NULL);
}

static __attribute__((noinline)) void place_skipped(struct stack *stack)
{
	for (; stack->slot->count && stack->count < stack->made; stack->slot->count--) {
		struct frame *frame = stack->frames[stack->count++];
		frame->owner = &api_ranges;
		/* Nobody asks for this owner's depth. */
		frame->owner_depth = 0;
		frame->audiences = 0;
	}
	stack->unplaced += stack->slot->count;
	stack->slot->count = 0;
}

/* Returns the thread's stack or NULL, after giving frames to the ranges that were skipped. */
static struct stack *existing_stack(void)
{
	struct stack *stack = have_key ? pthread_getspecific(key) : NULL;
	if (!stack || (uintptr_t)stack & 1)
		return NULL;
	if (!stack->slot)
		return stack;
	stack->slot->most = 0;
	if (stack->slot->count)
		place_skipped(stack);
	return stack;
}

static struct stack *own_stack(void)
{
	struct stack *stack = existing_stack();
	if (stack || !have_key || stackless_begins())
		return stack;
	stack = calloc(1, sizeof(*stack));
	if (!stack || pthread_setspecific(key, stack) != 0) {
		free(stack);
		return NULL;
	}
	stack->thread = system_thread();
	take_thread_slot(stack);
	return stack;
}

uint64_t frames_thread(void)
{
	const struct stack *stack = existing_stack();
	return stack ? stack->thread : system_thread();
}

static bool nests(const struct frame *frame, int audience)
{
	return frame->audiences & 1U << audience && frame->record.kind == KPROF__KIND__KIND_RANGE;
}

static struct frame *innermost_range(const struct stack *stack, int audience)
{
	for (size_t i = stack->open_ranges[audience] ? stack->count : 0; i-- > 0;)
		if (nests(stack->frames[i], audience))
			return stack->frames[i];
	return NULL;
}

/* Gives the time since the last call to the innermost range, and returns the steady time. */
static uint64_t charge(struct stack *stack)
{
	uint64_t now_ns = clock_steady_ns();
#pragma GCC unroll 2
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++) {
		struct frame *frame = innermost_range(stack, audience);
		if (frame)
			frame->nestings[audience].self_ns += now_ns - stack->charged_ns;
	}
	return stack->charged_ns = now_ns;
}

static void start_timing(struct stack *stack, struct frame *frame)
{
	frame->began_ns = charge(stack);
	frame->record.values.start_ns = frame->began_ns + wall_offset_ns(frame->began_ns);
}

static void stop_timing(struct stack *stack, struct frame *frame)
{
	uint64_t duration_ns = charge(stack) - frame->began_ns;
	frame->record.values.end_ns = frame->record.values.start_ns + duration_ns;
}

/* Returns the index of the owner's last frame, or -1. */
static ssize_t last_of(const struct stack *stack, const void *owner)
{
	ssize_t place = (ssize_t)stack->count - 1;
	while (place >= 0 && stack->frames[place]->owner != owner)
		place--;
	return place;
}

static struct frame *spare_frame(struct stack *stack)
{
	if (stack->count < stack->made)
		return stack->frames[stack->count];
	if (ARRAY_RESERVE(stack->frames, stack->capacity, stack->made + 1) < 0)
		return NULL;
	struct frame *frame = calloc(1, sizeof(*frame));
	if (frame)
		stack->frames[stack->made++] = frame;
	return frame;
}

static inline int copy_name(struct frame *frame, const char *name)
{
	size_t length = strnlen(name, LIMIT_NAME_BYTES + 1);
	if (length > LIMIT_NAME_BYTES)
		return -E2BIG;
	if (ARRAY_RESERVE(frame->name, frame->name_capacity, length + 1) < 0)
		return -ENOBUFS;
	frame->record.name = memcpy(frame->name, name, length + 1);
	frame->record.name_length = (uint32_t)length;
	return 0;
}

static int copy_record(struct frame *frame, const struct record *record)
{
	if (record->kind == KPROF__KIND__KIND_RANGE) {
		/* The rest is set as it starts and ends. */
		frame->record.kind = record->kind;
		frame->record.category = record->category;
		frame->record.values.correlation = record->values.correlation;
	} else {
		frame->record = *record;
	}
	int rc = copy_name(frame, record->name);
	if (rc < 0)
		return rc;
	frame->metrics.count = 0;
	return record->metric_count
		       ? metrics_add(&frame->metrics, record->metrics, record->metric_count)
		       : 0;
}

static void start_frame(struct stack *stack, struct frame *frame, unsigned audiences)
{
	struct record_values *values = &frame->record.values;
	bool on_host = kind_is_on_host(frame->record.kind);
	stack->busy = true;
	collectors_start(&frame->measurement, on_host ? KPROF_DEVICE_HOST : values->device);
	stack->busy = false;
	start_timing(stack, frame);
	frame->audiences = audiences;
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++)
		if (nests(frame, audience))
			frame->nestings[audience] =
				(struct nesting){.depth = stack->open_ranges[audience]++};
}

static int begin(const void *owner, const struct record *record, unsigned audiences)
{
	struct stack *stack = own_stack();
	if (!stack) {
		if (have_key)
			set_stackless_begins(stackless_begins() + 1);
		return dispatch_loss(-ENOBUFS, audiences);
	}
	if (stack->busy)
		return 0;
	struct frame *frame =
		stack->unplaced || stack->count == MAX_DEPTH ? NULL : spare_frame(stack);
	if (!frame) {
		stack->unplaced++;
		return dispatch_loss(stack->count == MAX_DEPTH ? -E2BIG : -ENOBUFS, audiences);
	}

	ssize_t below = last_of(stack, owner);
	frame->owner = owner;
	frame->owner_depth = below < 0 ? 0 : stack->frames[below]->owner_depth + 1;
	frame->audiences = 0;
	int rc = audiences ? copy_record(frame, record) : 0;
	if (audiences && rc == 0)
		start_frame(stack, frame, audiences);
	stack->count++;
	return rc < 0 ? dispatch_loss(rc, audiences) : frame->owner_depth;
}

int frames_begin(const void *owner, const struct record *record, unsigned audiences)
{
	return KEEPING_ERRNO(begin(owner, record, audiences));
}

static void set_nesting(struct record_values *values, const struct nesting *nesting)
{
	values->depth = nesting->depth;
	values->self_ns = nesting->self_ns;
}

int frames_dispatch(const struct record *record, unsigned audiences, uint64_t began_ns)
{
	if (audiences & AUDIENCE_PROFILE)
		capture_add_timed(record, began_ns);
	return dispatch_record(record, audiences & AUDIENCE_STREAM);
}

static int dispatch_range(struct record *record, unsigned audiences, uint64_t began_ns,
			  const struct nesting nestings[AUDIENCE_COUNT])
{
	int rc = 0;
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++) {
		if (!(audiences & 1U << audience))
			continue;
		set_nesting(&record->values, &nestings[audience]);
		int result = frames_dispatch(record, 1U << audience, began_ns);
		rc = rc ? rc : result;
	}
	return rc;
}

static void stop_frame(struct stack *stack, struct frame *frame)
{
	stop_timing(stack, frame);
	stack->busy = true;
	if (frame->measurement.running)
		collectors_stop(&frame->measurement, &frame->metrics);
	stack->busy = false;
	frame->record.metrics = frame->metrics.items;
	frame->record.metric_count = frame->metrics.count;
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++)
		stack->open_ranges[audience] -= nests(frame, audience);
}

static int finish_frame(struct stack *stack, struct frame *frame)
{
	stop_frame(stack, frame);
	if (!kind_is_on_host(frame->record.kind))
		return frames_dispatch(&frame->record, frame->audiences, frame->began_ns);
	frame->record.values.thread = stack->thread;
	return dispatch_range(&frame->record, frame->audiences, frame->began_ns, frame->nestings);
}

static void remove_frame(struct stack *stack, size_t place)
{
	struct frame *frame = stack->frames[place];
	for (stack->count--; place < stack->count; place++)
		stack->frames[place] = stack->frames[place + 1];
	stack->frames[place] = frame;
	if (frame->name_capacity > KEPT_NAME_BYTES) {
		free(frame->name);
		frame->name = NULL;
		frame->name_capacity = 0;
	}
}

static int end(const void *owner)
{
	struct stack *stack = existing_stack();
	if (stack && stack->busy)
		return 0;
	if (stack && stack->unplaced) {
		stack->unplaced--;
		return 0;
	}
	if (!stack && stackless_begins()) {
		set_stackless_begins(stackless_begins() - 1);
		return 0;
	}
	ssize_t place = stack ? last_of(stack, owner) : -1;
	if (place < 0)
		return dispatch_loss(-ENOENT, frames_audiences(KPROF_TRACER_HOST, 0));

	struct frame *frame = stack->frames[place];
	int rc = frame->audiences ? finish_frame(stack, frame) : 0;
	remove_frame(stack, (size_t)place);
	return rc < 0 ? rc : frame->owner_depth;
}

int frames_end(const void *owner)
{
	return KEEPING_ERRNO(end(owner));
}

void frames_rename(const void *owner, const char *name)
{
	struct stack *stack = existing_stack();
	ssize_t place = stack && !stack->busy && !stack->unplaced ? last_of(stack, owner) : -1;
	if (place >= 0)
		KEEPING_ERRNO(copy_name(stack->frames[place], name));
}

static __attribute__((noinline)) int begin_any_range(const char *name, const char *category,
						     unsigned audiences)
{
	struct record record;
	record_begin_range(&record, name, category);
	int depth = frames_begin(&api_ranges, &record, audiences);
	if (!category)
		return -EINVAL;
	return depth < 0 ? depth : 0;
}

/* The usual range: only the stream wants it, nothing measures it, and it needs no more memory. */
static bool begin_plain_range(struct stack *stack, const char *name, const char *category)
{
	struct frame *frame = stack->frames[stack->count];
	size_t length = strnlen(name, frame->name_capacity);
	if (length == frame->name_capacity)
		return false;
	frame->owner = &api_ranges;
	frame->owner_depth = 0;
	frame->audiences = AUDIENCE_STREAM;
	record_begin_range(&frame->record, memcpy(frame->name, name, length + 1), category);
	frame->record.name_length = (uint32_t)length;
	frame->metrics.count = 0;
	frame->measurement.running = 0;
	start_timing(stack, frame);
	frame->nestings[STREAM] = (struct nesting){.depth = stack->open_ranges[STREAM]++};
	stack->count++;
	return true;
}

__attribute__((flatten)) int frames_begin_range(const char *name, const char *category,
						uint32_t level)
{
	unsigned audiences = category ? frames_audiences(KPROF_TRACER_HOST, level) : 0;
	struct stack *stack = existing_stack();
	if (!category || !stack || stack->busy || stack->unplaced || stack->count == stack->made)
		return begin_any_range(name, category, audiences);
	if (!audiences && stack->slot) {
		stack->slot->count = 1;
		stack->slot->most = stack->made - stack->count;
		return 0;
	}
	if (audiences == AUDIENCE_STREAM && collectors_are_absent() &&
	    begin_plain_range(stack, name, category))
		return 0;
	return begin_any_range(name, category, audiences);
}

static __attribute__((noinline)) int end_any_range(void)
{
	int depth = frames_end(&api_ranges);
	return depth < 0 ? depth : 0;
}

__attribute__((flatten)) int frames_end_range(void)
{
	struct stack *stack = existing_stack();
	if (!stack || stack->busy || stack->unplaced || !stack->count)
		return end_any_range();
	struct frame *frame = stack->frames[stack->count - 1];
	if (frame->owner != &api_ranges || frame->audiences != AUDIENCE_STREAM ||
	    frame->measurement.running || frame->name_capacity > KEPT_NAME_BYTES)
		return end_any_range();
	stop_timing(stack, frame);
	frame->record.values.thread = stack->thread;
	frame->record.metrics = frame->metrics.items;
	frame->record.metric_count = frame->metrics.count;
	stack->open_ranges[STREAM]--;
	set_nesting(&frame->record.values, &frame->nestings[STREAM]);
	int rc = recorder_add_one(&frame->record);
	stack->count--;
	return rc;
}

/* Takes the time in which a child overlaps its parent off the parent's self time. */
static void deduct(struct frame *parent, int audience, const struct record_values *child,
		   uint64_t steady_ns)
{
	/* The child's times are by the wall clock as it is now, which may have been set since. */
	uint64_t now_ns = steady_ns + wall_offset_ns(steady_ns);
	uint64_t parent_start_ns = now_ns - (steady_ns - parent->began_ns);
	uint64_t from_ns = child->start_ns > parent_start_ns ? child->start_ns : parent_start_ns;
	uint64_t to_ns = child->end_ns < now_ns ? child->end_ns : now_ns;
	uint64_t shared_ns = to_ns > from_ns ? to_ns - from_ns : 0;
	uint64_t *self_ns = &parent->nestings[audience].self_ns;
	*self_ns -= shared_ns < *self_ns ? shared_ns : *self_ns;
}

int frames_add_child(const struct record *record, unsigned audiences)
{
	struct metrics metrics;
	metrics.count = 0;
	int rc = record_check(record);
	if (rc == 0)
		rc = metrics_add(&metrics, record->metrics, record->metric_count);
	if (rc < 0)
		return dispatch_loss_at(rc, audiences, record->values.start_ns);

	struct stack *stack = existing_stack();
	uint64_t steady_ns = stack ? charge(stack) : 0;
	struct nesting nestings[AUDIENCE_COUNT];
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++) {
		struct frame *parent = stack ? innermost_range(stack, audience) : NULL;
		if (parent && audiences & 1U << audience)
			deduct(parent, audience, &record->values, steady_ns);
		nestings[audience].depth = stack ? stack->open_ranges[audience] : 0;
		nestings[audience].self_ns = record->values.end_ns - record->values.start_ns;
	}
	struct record child = *record;
	child.values.thread = frames_thread();
	child.metrics = metrics.items;
	child.metric_count = metrics.count;
	return dispatch_range(&child, audiences, 0, nestings);
}

int frames_add_metric(const struct kprof_metric *metric)
{
	const struct stack *stack = existing_stack();
	if (stack ? stack->unplaced || stack->busy : stackless_begins())
		return 0;
	if (!stack || !stack->count)
		return -ENOENT;
	struct frame *frame = stack->frames[stack->count - 1];
	return frame->audiences ? metrics_add(&frame->metrics, metric, 1) : 0;
}

/* What is still open will never have an end. */
static void end_thread(void *value)
{
	if (!value || (uintptr_t)value & 1)
		return;
	struct stack *stack = value;
	if (stack->slot) {
		stack->slot->count = stack->slot->most = 0;
		stack->slot->holder = 0;
	}
	for (; stack->count; stack->count--) {
		struct frame *frame = stack->frames[stack->count - 1];
		if (!frame->audiences)
			continue;
		stop_frame(stack, frame);
		dispatch_loss_at(-ERANGE, frame->audiences, frame->record.values.start_ns);
	}
	for (size_t i = 0; i < stack->made; i++) {
		free(stack->frames[i]->name);
		free(stack->frames[i]);
	}
	free(stack->frames);
	free(stack);
}

/* The parent records what was open at the fork. The child's ends only find their begins. */
static void begin_child(void)
{
	skipping_profiled_below[0] = skipping_profiled_below[1] = 0;
	struct stack *stack = existing_stack();
	memset(skipping_thread_slots, 0, sizeof(skipping_thread_slots));
	if (!stack)
		return;
	take_thread_slot(stack);
	for (size_t i = 0; i < stack->count; i++)
		stack->frames[i]->audiences = 0;
	memset(stack->open_ranges, 0, sizeof(stack->open_ranges));
	stack->thread = system_thread();
}

static __attribute__((constructor(102))) void begin_process(void)
{
	have_key = pthread_key_create(&key, end_thread) == 0 &&
		   pthread_atfork(NULL, NULL, begin_child) == 0;
}

/* This runs just before the sources end. Collectors may be gone by now, so none is called. */
static __attribute__((destructor(102))) void end_process(void)
{
	const struct stack *stack = existing_stack();
	for (size_t i = 0; stack && i < stack->count; i++)
		dispatch_loss_at(-ERANGE, stack->frames[i]->audiences & AUDIENCE_STREAM,
				 stack->frames[i]->record.values.start_ns);
}
