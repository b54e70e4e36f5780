/*
 * Lets the requests of one command share replies of ClickHouse, so that a statement which each of
 * them needs is sent once. Any thread may call these functions.
 */
#pragma once

#include "proto/util/buffer.h"

struct shared_reply;

/*
 * Looks for the reply that the bytes of `key` stand for, and waits if another thread is fetching
 * it. If there is one, this appends it to *reply, sets *age_ns to the time since it was asked for,
 * and returns true.
 *
 * Otherwise the caller fetches it, and then passes *claim to shared_replies_put. The wait also ends
 * so if `abandoned` returns true.
 */
bool shared_replies_get(struct cursor key, bool (*abandoned)(void *context), void *context,
			struct buffer *reply, uint64_t *age_ns, struct shared_reply **claim);
/* Keeps a copy of the reply, which is NULL if fetching it failed. The claim may be NULL. */
void shared_replies_put(struct shared_reply *claim, const struct buffer *reply);
