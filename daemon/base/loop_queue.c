#include "daemon/base/mailbox.h"

#include <utlist.h>

static void deliver_all(uv_async_t *wakeup)
{
	struct mailbox *mailbox = CONTAINER_OF(wakeup, struct mailbox, wakeup);
	pthread_mutex_lock(&mailbox->lock);
	struct letter *letter = mailbox->letters;
	mailbox->letters = NULL;
	pthread_mutex_unlock(&mailbox->lock);

	while (letter) {
		struct letter *next = letter->next;
		letter->deliver(letter);
		letter = next;
	}
}

int mailbox_init(struct mailbox *mailbox, uv_loop_t *loop)
{
	*mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
	return uv_async_init(loop, &mailbox->wakeup, deliver_all);
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter)
{
	/* The wakeup is sent under the lock: a delivery may be the last, and end the loop. */
	pthread_mutex_lock(&mailbox->lock);
	DL_APPEND(mailbox->letters, letter);
	uv_async_send(&mailbox->wakeup);
	pthread_mutex_unlock(&mailbox->lock);
}
