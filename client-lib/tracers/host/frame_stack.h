/*
 * Matches a thread's ends with its begins. Only that thread may use a stack, and no function here
 * changes errno.
 *
 * The stack has one frame for each begin that has not ended. A frame has an owner: the C API, an
 * NVTX domain, or the kernels that are timed on the host. An end closes the last frame of its own
 * owner, which need not be on top, since NVTX's domains nest apart from each other.
 *
 *   top      skipped    ranges of the C API that nobody wants, which are only counted
 *            unplaced   begins that were too deep or found no memory, which are only counted
 *            frames[count - 1]
 *   bottom   frames[0]
 *
 * Frames are reused, so a range allocates nothing once the stack has been that deep.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "client-lib/tracers/host/collectors.h"
#include "client-lib/tracers/host/nesting.h"

struct frame {
	const void *owner;
	/* This counts the owner's frames below it. */
	int owner_depth;
	/* It is 0 if the frame only waits for its end. The fields below are then not in use. */
	unsigned audiences;
	struct record record;
	/* This is the record's start on the steady clock. */
	uint64_t began_ns;
	struct nested_range nested[AUDIENCE_COUNT];
	char *name;
	size_t name_capacity;
	struct measurement measurement;
	struct metrics metrics;
};

struct frame_stack {
	/* The outermost comes first. Those from `count` to `made` are spare. */
	struct frame **frames;
	size_t count;
	size_t made;
	size_t capacity;
	size_t unplaced;
	size_t skipped;
	/* The audiences may want different ranges, so each has its own depths and self times. */
	struct nesting nestings[AUDIENCE_COUNT];
	/* This is the kernel's id of the thread. */
	uint64_t thread;
	/* A collector is running. Ranges that it opens itself are ignored. */
	bool busy;
};

/*
 * The key's value is the thread's stack. With no memory for one it is odd, and counts the begins.
 * _Thread_local would end the process if malloc failed at its first use in a loaded library.
 */
extern __attribute__((visibility("hidden"))) pthread_key_t frame_stack_key;
extern __attribute__((visibility("hidden"))) bool frame_stack_have_key;

/* Its address is the owner of the C API's ranges. */
extern __attribute__((visibility("hidden"))) const char frame_stack_api_ranges;

/* Returns the calling thread's stack as it is, or NULL if it has none. */
static inline struct frame_stack *frame_stack_peek(void)
{
	if (__builtin_expect(!frame_stack_have_key, false))
		return NULL;
	void *value = pthread_getspecific(frame_stack_key);
	return (uintptr_t)value & 1 ? NULL : value;
}

/*
 * Counts a begin of the C API that nobody wants, if a spare frame is there for it. Returns false if
 * it did not. Counting brings a switched-off range from a seventh of the cost of a recorded one to
 * under a tenth.
 */
static inline bool frame_stack_skip_begin(void)
{
	struct frame_stack *stack = frame_stack_peek();
	if (!stack || stack->busy || stack->count + stack->skipped == stack->made)
		return false;
	stack->skipped++;
	return true;
}

/*
 * Ends the last range that frame_stack_skip_begin has counted. Returns false if there is none, or
 * the stack is NULL.
 */
static inline bool frame_stack_skip_end(struct frame_stack *stack)
{
	if (!stack || !stack->skipped)
		return false;
	stack->skipped--;
	return true;
}

/* Gives each skipped range a frame with no audience. */
void frame_stack_place_skipped(struct frame_stack *stack);

/* Returns the calling thread's stack, with no range left skipped, or NULL if it has none. */
static inline struct frame_stack *frame_stack_find(void)
{
	struct frame_stack *stack = frame_stack_peek();
	if (stack && stack->skipped)
		frame_stack_place_skipped(stack);
	return stack;
}

/*
 * Makes a stack for a begin on a thread that has none. If it cannot, it counts the begin and
 * returns NULL.
 */
struct frame_stack *frame_stack_create(void);
/* Returns how many begins frame_stack_create has counted on this thread that have not ended. */
size_t frame_stack_stackless_begins(void);
/* Ends one of the begins that frame_stack_create has counted. Returns false if there is none. */
bool frame_stack_end_stackless(void);
/* Adds a spare frame. Returns 0, -E2BIG if the stack is too deep, or -ENOBUFS. */
int frame_stack_grow(struct frame_stack *stack);
/* Returns the kernel's id of the calling thread. */
uint64_t frame_stack_thread(void);

/* Returns the index of the owner's last frame, or -1. */
static inline ssize_t frame_stack_last_of(const struct frame_stack *stack, const void *owner)
{
	ssize_t place = (ssize_t)stack->count - 1;
	while (place >= 0 && stack->frames[place]->owner != owner)
		place--;
	return place;
}

/*
 * Opens a frame that has no audience yet. If it cannot, it counts the begin as unplaced and fails
 * as frame_stack_grow does.
 */
static inline int frame_stack_push(struct frame_stack *stack, const void *owner, struct frame **out)
{
	int rc = stack->unplaced || stack->count == stack->made ? frame_stack_grow(stack) : 0;
	if (rc < 0) {
		stack->unplaced++;
		return rc;
	}
	ssize_t below = frame_stack_last_of(stack, owner);
	struct frame *frame = stack->frames[stack->count];
	frame->owner = owner;
	frame->owner_depth = below < 0 ? 0 : stack->frames[below]->owner_depth + 1;
	frame->audiences = 0;
	stack->count++;
	*out = frame;
	return 0;
}

/* Makes the frame at that index a spare one. */
static inline void frame_stack_remove(struct frame_stack *stack, size_t place)
{
	struct frame *frame = stack->frames[place];
	for (stack->count--; place < stack->count; place++)
		stack->frames[place] = stack->frames[place + 1];
	stack->frames[place] = frame;
}

/*
 * Call this once, when the library is loaded. `abandon` gets each frame with an audience that is
 * still open when its thread ends.
 */
void frame_stack_init(void (*abandon)(struct frame_stack *stack, struct frame *frame));
