/*
 * A summary: all that one user's sources did in a span of many hours. It is stored as two blobs, so
 * that a query can tell from the small one whether it wants the large one.
 */
#pragma once

#include "daemon/store/format/rollup.h"
#include "daemon/store/format/window.h"

/* A member is a source that has records or losses in the span. */
struct member {
	int64_t source;
	/* This is member_job_key of its job, or 0 if it has none. */
	uint64_t job;
};

/* The items are sorted by their source, and none is there twice. All zeros is an empty list. */
struct members {
	struct member *items;
	size_t count;
	size_t capacity;
};

/* Returns one number for a user and the hash of a job's name. */
static inline uint64_t member_job_key(uint32_t uid, uint64_t name_hash)
{
	return name_hash + uid;
}

/* Adds those of the sorted items that the list lacks. Returns 0 or -ENOMEM. */
int members_add(struct members *members, const struct member *items, size_t count);
bool members_have(const struct members *members, int64_t source);
void members_release(struct members *members);

struct summary_head {
	struct window span;
	uint32_t uid;
	uint64_t losses[LOSS_CAUSE_COUNT];
	/* There is at least one. */
	struct members members;
};

/* Replaces the content of `out` with the head. Returns 0 or -ENOMEM. */
int summary_head_encode(const struct summary_head *head, struct buffer *out);
/*
 * Returns 0, -ENOMEM, or -EBADMSG if the bytes are damaged. The caller releases head->members, also
 * after a failure.
 */
int summary_head_decode(struct cursor in, struct summary_head *head);

/* The other blob has one of these for each name, and ends with the checksum of rollup_seal. */
struct summary_entry {
	Kprof__Kind kind;
	int64_t name;
	/* This is a rollup of all devices, whose period starts with the span. */
	struct cursor encoded;
};

void summary_entry_append(struct buffer *out, const struct summary_entry *entry);
/* Takes the next entry from bytes whose checksum is verified and off. Returns false at the end. */
bool summary_entry_take(struct cursor *in, struct summary_entry *entry);
