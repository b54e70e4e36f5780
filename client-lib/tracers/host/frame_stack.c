/* Makes and frees the threads' stacks of frames. */
#include "client-lib/tracers/host/frame_stack.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client-lib/base/keeping_errno.h"
#include "proto/util/array.h"

#define MAX_DEPTH 1024

pthread_key_t frame_stack_key;
bool frame_stack_have_key;
const char frame_stack_api_ranges;

static void (*abandon_frame)(struct frame_stack *stack, struct frame *frame);

/* gettid itself would need glibc 2.30. */
static uint64_t system_thread(void)
{
	return (uint64_t)syscall(SYS_gettid);
}

uint64_t frame_stack_thread(void)
{
	const struct frame_stack *stack = frame_stack_peek();
	return stack ? stack->thread : system_thread();
}

size_t frame_stack_stackless_begins(void)
{
	void *value = frame_stack_have_key ? pthread_getspecific(frame_stack_key) : NULL;
	return (uintptr_t)value & 1 ? (uintptr_t)value >> 1 : 0;
}

static void set_stackless_begins(uintptr_t count)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	KEEPING_ERRNO(
		pthread_setspecific(frame_stack_key, count ? (void *)(count << 1 | 1) : NULL));
}

bool frame_stack_end_stackless(void)
{
	size_t begins = frame_stack_stackless_begins();
	if (begins)
		set_stackless_begins(begins - 1);
	return begins != 0;
}

struct frame_stack *frame_stack_create(void)
{
	if (!frame_stack_have_key)
		return NULL;
	int program_errno = errno;
	size_t begins = frame_stack_stackless_begins();
	struct frame_stack *stack = begins ? NULL : calloc(1, sizeof(*stack));
	if (stack && pthread_setspecific(frame_stack_key, stack) == 0) {
		stack->thread = system_thread();
	} else {
		free(stack);
		stack = NULL;
		set_stackless_begins(begins + 1);
	}
	errno = program_errno;
	return stack;
}

static int add_spare(struct frame_stack *stack)
{
	if (ARRAY_RESERVE(stack->frames, stack->capacity, stack->made + 1) < 0)
		return -ENOBUFS;
	struct frame *frame = calloc(1, sizeof(*frame));
	if (!frame)
		return -ENOBUFS;
	stack->frames[stack->made++] = frame;
	return 0;
}

int frame_stack_grow(struct frame_stack *stack)
{
	if (stack->count == MAX_DEPTH)
		return -E2BIG;
	/* A frame above an unplaced begin would take that one's end. */
	return stack->unplaced ? -ENOBUFS : KEEPING_ERRNO(add_spare(stack));
}

void frame_stack_place_skipped(struct frame_stack *stack)
{
	struct frame *frame;
	for (; stack->skipped; stack->skipped--)
		frame_stack_push(stack, &frame_stack_api_ranges, &frame);
}

static void end_thread(void *value)
{
	if ((uintptr_t)value & 1)
		return;
	struct frame_stack *stack = value;
	for (; stack->count; stack->count--)
		if (stack->frames[stack->count - 1]->audiences)
			abandon_frame(stack, stack->frames[stack->count - 1]);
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
	struct frame_stack *stack = frame_stack_find();
	if (!stack)
		return;
	for (size_t i = 0; i < stack->count; i++)
		stack->frames[i]->audiences = 0;
	memset(stack->nestings, 0, sizeof(stack->nestings));
	stack->thread = system_thread();
}

void frame_stack_init(void (*abandon)(struct frame_stack *stack, struct frame *frame))
{
	abandon_frame = abandon;
	frame_stack_have_key = pthread_key_create(&frame_stack_key, end_thread) == 0 &&
			       pthread_atfork(NULL, NULL, begin_child) == 0;
}
