/*
 * One table for the whole daemon holds the replies, the oldest first. An entry is made when a
 * thread begins to fetch its reply, so that the others wait and do not ask too. If that fails, or
 * the reply is too large, the entry stays without one and each thread asks for itself.
 */
#include "daemon/fleet/client/shared_replies.h"

#include <pthread.h>
#include <stdlib.h>

#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* A reply is used for this long after it was asked for. */
#define LIFE_NS (5 * SECOND_NS)
#define MAX_TOTAL_BYTES (4U << 20)
#define WAIT_NS (100 * MILLISECOND_NS)

struct shared_reply {
	UT_hash_handle hh;
	uint64_t asked_ns;
	bool is_pending;
	bool has_reply;
	struct buffer reply;
	uint8_t key[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
/* The lock guards these, and all entries. */
static struct shared_reply *table;
static size_t total_bytes;

static void drop_old(uint64_t now_ns)
{
	struct shared_reply *entry, *next;
	HASH_ITER (hh, table, entry, next) {
		if (now_ns - entry->asked_ns < LIFE_NS)
			break;
		if (entry->is_pending)
			continue;
		total_bytes -= sizeof(*entry) + entry->hh.keylen + entry->reply.length;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the first item has no predecessor */
		HASH_DEL(table, entry);
		buffer_release(&entry->reply);
		free(entry);
	}
}

/* Returns NULL if there is no room. */
static struct shared_reply *add_entry(struct cursor key, uint64_t now_ns)
{
	size_t bytes = sizeof(struct shared_reply) + key.remaining;
	struct shared_reply *entry = total_bytes + bytes <= MAX_TOTAL_BYTES ? malloc(bytes) : NULL;
	if (!entry)
		return NULL;
	*entry = (struct shared_reply){.asked_ns = now_ns, .is_pending = true};
	memcpy(entry->key, key.data, key.remaining);
	HASH_ADD_KEYPTR(hh, table, entry->key, key.remaining, entry);
	if (!HASH_ADDED(entry)) {
		free(entry);
		return NULL;
	}
	total_bytes += bytes;
	return entry;
}

bool shared_replies_get(struct cursor key, bool (*abandoned)(void *context), void *context,
			struct buffer *reply, uint64_t *age_ns, struct shared_reply **claim)
{
	pthread_mutex_lock(&lock);
	struct shared_reply *entry;
	uint64_t now_ns;
	for (;;) {
		now_ns = clock_steady_ns();
		drop_old(now_ns);
		HASH_FIND(hh, table, key.data, key.remaining, entry);
		if (!entry || !entry->is_pending || now_ns - entry->asked_ns >= LIFE_NS ||
		    abandoned(context))
			break;
		uint64_t until_ns = clock_wall_ns() + WAIT_NS;
		pthread_cond_timedwait(&arrived, &lock,
				       &(struct timespec){(time_t)(until_ns / SECOND_NS),
							  (long)(until_ns % SECOND_NS)});
	}
	*claim = entry ? NULL : add_entry(key, now_ns);
	bool found = entry && entry->has_reply;
	if (found && entry->reply.length)
		buffer_append(reply, entry->reply.data, entry->reply.length);
	*age_ns = found ? now_ns - entry->asked_ns : 0;
	pthread_mutex_unlock(&lock);
	return found;
}

void shared_replies_put(struct shared_reply *claim, const struct buffer *reply)
{
	if (!claim)
		return;
	pthread_mutex_lock(&lock);
	claim->is_pending = false;
	if (reply && total_bytes + reply->length <= MAX_TOTAL_BYTES) {
		if (reply->length)
			buffer_append(&claim->reply, reply->data, reply->length);
		claim->has_reply = !claim->reply.failed;
		total_bytes += claim->reply.length;
	}
	pthread_cond_broadcast(&arrived);
	pthread_mutex_unlock(&lock);
}
