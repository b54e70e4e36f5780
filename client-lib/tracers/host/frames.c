/*
 * Times what a thread begins and ends, and makes a record of it. The record waits in a frame of the
 * thread's stack (frame_stack.h), and nesting.h gives a range its depth and self time.
 */
#include "client-lib/tracers/host/frames.h"

#include <stdlib.h>
#include <string.h>

#include "client-lib/base/keeping_errno.h"
#include "client-lib/base/wall_offset.h"
#include "client-lib/capture/capture.h"
#include "client-lib/process/recorder.h"
#include "client-lib/tracers/host/frame_stack.h"
#include "client-lib/tracers/host/wanted.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* A longer name's buffer is not kept for the next range. */
#define KEPT_NAME_BYTES 4096

static inline int copy_name(struct frame *frame, const char *name)
{
	size_t length = strnlen(name, LIMIT_NAME_BYTES + 1);
	if (length > LIMIT_NAME_BYTES)
		return -E2BIG;
	if (length >= frame->name_capacity &&
	    KEEPING_ERRNO(ARRAY_RESERVE(frame->name, frame->name_capacity, length + 1)) < 0)
		return -ENOBUFS;
	frame->record.name = memcpy(frame->name, name, length + 1);
	frame->record.name_length = (uint32_t)length;
	return 0;
}

static inline void drop_long_name(struct frame *frame)
{
	if (frame->name_capacity <= KEPT_NAME_BYTES)
		return;
	int program_errno = errno;
	free(frame->name);
	errno = program_errno;
	frame->name = NULL;
	frame->name_capacity = 0;
}

static inline void start_collectors(struct frame_stack *stack, struct frame *frame)
{
	frame->measurement.running = 0;
	if (collectors_are_absent())
		return;
	int program_errno = errno;
	bool on_host = kind_is_on_host(frame->record.kind);
	stack->busy = true;
	collectors_start(&frame->measurement,
			 on_host ? KPROF_DEVICE_HOST : frame->record.values.device);
	stack->busy = false;
	errno = program_errno;
}

static inline void stop_collectors(struct frame_stack *stack, struct frame *frame)
{
	if (!frame->measurement.running)
		return;
	int program_errno = errno;
	stack->busy = true;
	collectors_stop(&frame->measurement, &frame->metrics);
	stack->busy = false;
	errno = program_errno;
}

/* Starts the clock for a frame that has its record. */
static inline void start_frame(struct frame_stack *stack, struct frame *frame, unsigned audiences)
{
	start_collectors(stack, frame);
	uint64_t now_ns = frame->began_ns = clock_steady_ns();
	frame->record.values.start_ns = now_ns + wall_offset_ns(now_ns);
	frame->audiences = audiences;
}

/*
 * Returns 0 or a negative errno. It leaves *frame NULL, with no error, for a begin that a collector
 * makes.
 */
static inline int open_frame(const void *owner, struct frame_stack **stack, struct frame **frame)
{
	*frame = NULL;
	*stack = frame_stack_find();
	if (!*stack && !(*stack = frame_stack_create()))
		return -ENOBUFS;
	return (*stack)->busy ? 0 : frame_stack_push(*stack, owner, frame);
}

int frames_begin_range(const void *owner, const char *name, const char *category,
		       unsigned audiences)
{
	struct frame_stack *stack;
	struct frame *frame;
	int rc = open_frame(owner, &stack, &frame);
	if (!frame)
		return rc < 0 ? dispatch_loss(rc, audiences) : 0;
	if (!audiences)
		return frame->owner_depth;

	record_begin_range(&frame->record, name, category);
	frame->metrics.count = 0;
	rc = copy_name(frame, name);
	if (rc < 0)
		return dispatch_loss(rc, audiences);
	start_frame(stack, frame, audiences);
#pragma GCC unroll 2
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++)
		if (audiences & 1U << audience)
			nesting_enter(&stack->nestings[audience], &frame->nested[audience],
				      frame->began_ns);
	return frame->owner_depth;
}

int frames_begin_kernel(const void *owner, const struct record *record, unsigned audiences)
{
	struct frame_stack *stack;
	struct frame *frame;
	int rc = open_frame(owner, &stack, &frame);
	if (!frame || !audiences)
		return rc < 0 ? dispatch_loss(rc, audiences) : 0;

	frame->record = *record;
	frame->metrics.count = 0;
	rc = copy_name(frame, record->name);
	if (rc == 0)
		rc = metrics_add(&frame->metrics, record->metrics, record->metric_count);
	if (rc < 0) {
		drop_long_name(frame);
		return dispatch_loss(rc, audiences);
	}
	start_frame(stack, frame, audiences);
	return 0;
}

int frames_dispatch(const struct record *record, unsigned audiences, uint64_t began_ns)
{
	if (audiences & AUDIENCE_PROFILE)
		capture_add_timed(record, began_ns);
	return audiences & AUDIENCE_STREAM ? recorder_add_one(record) : 0;
}

static inline int dispatch_range(struct record *record, unsigned audiences, uint64_t began_ns,
				 const struct nested_range nested[AUDIENCE_COUNT])
{
	int rc = 0;
#pragma GCC unroll 2
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++) {
		if (!(audiences & 1U << audience))
			continue;
		record->values.depth = nested[audience].depth;
		record->values.self_ns = nested[audience].self_ns;
		int result = frames_dispatch(record, 1U << audience, began_ns);
		rc = rc ? rc : result;
	}
	return rc;
}

static int finish_frame(struct frame_stack *stack, struct frame *frame)
{
	uint64_t now_ns = clock_steady_ns();
	struct record *record = &frame->record;
	record->values.end_ns = record->values.start_ns + (now_ns - frame->began_ns);
	bool is_range = record->kind == KPROF__KIND__KIND_RANGE;
#pragma GCC unroll 2
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++)
		if (is_range && frame->audiences & 1U << audience)
			nesting_leave(&stack->nestings[audience], &frame->nested[audience], now_ns);
	stop_collectors(stack, frame);
	record->metrics = frame->metrics.items;
	record->metric_count = frame->metrics.count;

	int rc;
	if (is_range) {
		record->values.thread = stack->thread;
		rc = dispatch_range(record, frame->audiences, frame->began_ns, frame->nested);
	} else {
		rc = frames_dispatch(record, frame->audiences, frame->began_ns);
	}
	drop_long_name(frame);
	return rc;
}

int frames_end(struct frame_stack *stack, const void *owner)
{
	if (stack ? stack->busy : frame_stack_end_stackless())
		return 0;
	if (stack && stack->unplaced) {
		stack->unplaced--;
		return 0;
	}
	ssize_t place = stack ? frame_stack_last_of(stack, owner) : -1;
	if (place < 0)
		return dispatch_loss(-ENOENT, wanted_audiences(KPROF_TRACER_HOST, 0));

	struct frame *frame = stack->frames[place];
	int rc = frame->audiences ? finish_frame(stack, frame) : 0;
	frame_stack_remove(stack, (size_t)place);
	return rc < 0 ? rc : frame->owner_depth;
}

void frames_rename(const void *owner, const char *name)
{
	struct frame_stack *stack = frame_stack_find();
	if (!stack || stack->busy || stack->unplaced)
		return;
	ssize_t place = frame_stack_last_of(stack, owner);
	if (place >= 0 && stack->frames[place]->audiences)
		copy_name(stack->frames[place], name);
}

int frames_add_child(const struct record *record, unsigned audiences)
{
	const struct record_values *values = &record->values;
	struct metrics metrics;
	metrics.count = 0;
	int rc = record_check(record);
	if (rc == 0)
		rc = metrics_add(&metrics, record->metrics, record->metric_count);
	if (rc < 0)
		return dispatch_loss_at(rc, audiences, values->start_ns);

	struct frame_stack *stack = frame_stack_find();
	uint64_t now_ns = stack ? clock_steady_ns() : 0;
	struct nested_range nested[AUDIENCE_COUNT];
	for (int audience = 0; audience < AUDIENCE_COUNT; audience++) {
		struct nesting *nesting = stack ? &stack->nestings[audience] : NULL;
		if (nesting && audiences & 1U << audience)
			nesting_deduct(nesting, values->start_ns, values->end_ns, now_ns);
		nested[audience].depth = nesting ? nesting->open_count : 0;
		nested[audience].self_ns = values->end_ns - values->start_ns;
	}
	struct record child = *record;
	child.values.thread = frame_stack_thread();
	child.metrics = metrics.items;
	child.metric_count = metrics.count;
	return dispatch_range(&child, audiences, 0, nested);
}

int frames_add_metric(const struct kprof_metric *metric)
{
	const struct frame_stack *stack = frame_stack_find();
	if (stack ? stack->unplaced || stack->busy : frame_stack_stackless_begins())
		return 0;
	if (!stack || !stack->count)
		return -ENOENT;
	struct frame *frame = stack->frames[stack->count - 1];
	return frame->audiences ? metrics_add(&frame->metrics, metric, 1) : 0;
}

/* Its thread has ended, so it will never have an end of its own. */
static void abandon_frame(struct frame_stack *stack, struct frame *frame)
{
	stop_collectors(stack, frame);
	dispatch_loss_at(-ERANGE, frame->audiences, frame->record.values.start_ns);
}

static __attribute__((constructor(102))) void begin_process(void)
{
	frame_stack_init(abandon_frame);
}

/* This runs just before the sources end. Collectors may be gone by now, so none is called. */
static __attribute__((destructor(102))) void end_process(void)
{
	const struct frame_stack *stack = frame_stack_find();
	for (size_t i = 0; stack && i < stack->count; i++)
		dispatch_loss_at(-ERANGE, stack->frames[i]->audiences & AUDIENCE_STREAM,
				 stack->frames[i]->record.values.start_ns);
}
