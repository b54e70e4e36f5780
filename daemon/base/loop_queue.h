/* A queue through which other threads have tasks run on the event loop's thread. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <uv.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* A task is embedded in the struct that it is about, which `run` finds with CONTAINER_OF. */
struct loop_task {
	void (*run)(struct loop_task *task);
	struct loop_task *prev, *next;
};

struct loop_queue {
	uv_async_t wakeup;
	pthread_mutex_t lock;
	struct loop_task *tasks;
};

/* Sets up an empty queue. Close `wakeup` with the loop's other handles, once no thread can post. */
int loop_queue_init(struct loop_queue *queue, uv_loop_t *loop);
/*
 * Adds a task, which must stay valid until it has run. Any thread may call this. Tasks run in the
 * sequence in which they were posted.
 */
void loop_queue_post(struct loop_queue *queue, struct loop_task *task);
