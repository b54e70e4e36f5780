/* Keeps the tasks in a list under a lock, and wakes the loop to run them. */
#include "daemon/base/loop_queue.h"

#include <utlist.h>

static void run_all(uv_async_t *wakeup)
{
	struct loop_queue *queue = CONTAINER_OF(wakeup, struct loop_queue, wakeup);
	pthread_mutex_lock(&queue->lock);
	struct loop_task *task = queue->tasks;
	queue->tasks = NULL;
	pthread_mutex_unlock(&queue->lock);

	while (task) {
		struct loop_task *next = task->next;
		task->run(task);
		task = next;
	}
}

int loop_queue_init(struct loop_queue *queue, uv_loop_t *loop)
{
	*queue = (struct loop_queue){.lock = PTHREAD_MUTEX_INITIALIZER};
	return uv_async_init(loop, &queue->wakeup, run_all);
}

void loop_queue_post(struct loop_queue *queue, struct loop_task *task)
{
	/* The wakeup is sent under the lock: the task may be the last, and end the loop. */
	pthread_mutex_lock(&queue->lock);
	DL_APPEND(queue->tasks, task);
	uv_async_send(&queue->wakeup);
	pthread_mutex_unlock(&queue->lock);
}
