/* Collects groups in the form that proto/wire/packed_groups.h describes, and sends them. */
#pragma once

#include "daemon/query/answer/answer.h"
#include "daemon/store/format/rollup.h"

/* Initialise this as {.answer = answer}. */
struct group_packer {
	struct answer *answer;
	/* This is a hash table, in the sequence of the keys' numbers. */
	struct numbered_keys *keys;
	struct buffer groups;
};

/* Returns whether the request allows its groups to be packed. */
bool group_packer_is_allowed(const Kprof__QueryRequest *request);

/* Sets *number to that of the keys which these bytes stand for, and returns whether any do. */
bool group_packer_find_keys(const struct group_packer *packer, const void *bytes, size_t length,
			    uint64_t *number);
/* Lets the bytes stand for some keys, and sets *number. It borrows what the message points to. */
int group_packer_add_keys(struct group_packer *packer, const void *bytes, size_t length,
			  Kprof__Group keys, uint64_t *number);
/* Adds a group, which has at least one record. */
int group_packer_add(struct group_packer *packer, uint64_t work_keys, uint64_t other_keys,
		     const struct rollup *rollup);
int group_packer_send(const struct group_packer *packer);
void group_packer_release(struct group_packer *packer);
