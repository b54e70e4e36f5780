/* How other threads get something done on the loop's thread. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <uv.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Embedded in whatever it is about. */
struct letter {
	void (*deliver)(struct letter *letter);
	struct letter *prev, *next;
};

struct mailbox {
	uv_async_t wakeup;
	pthread_mutex_t lock;
	struct letter *letters;
};

/* Close `wakeup` with the loop's other handles, once nobody can post any more. */
int mailbox_init(struct mailbox *mailbox, uv_loop_t *loop);
/* Any thread may call. Letters are delivered in order. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter);
