/* Sends groups in the form that proto/wire/packed_groups.h describes. */
#pragma once

#include "daemon/query/answer/answer.h"
#include "daemon/store/format/rollup.h"

/* Initialise this as {.answer = answer}. */
struct group_packer {
	struct answer *answer;
	/* This is a hash table of the keys that were sent. */
	struct sent_keys *keys;
	/* These groups are still to be sent. */
	struct buffer groups;
};

/* Returns whether the request allows its groups to be packed. */
bool group_packer_is_allowed(const Kprof__QueryRequest *request);

/* Sets *number to that of the keys which these bytes stand for, and returns whether any do. */
bool group_packer_find_keys(const struct group_packer *packer, const void *bytes, size_t length,
			    uint64_t *number);
/* Sends keys that the bytes stand for from now on, and sets *number to their number. */
int group_packer_add_keys(struct group_packer *packer, const void *bytes, size_t length,
			  Kprof__Group keys, uint64_t *number);
/* Adds a group, which has at least one record. It is sent by group_packer_end at the latest. */
int group_packer_add(struct group_packer *packer, uint64_t work_keys, uint64_t other_keys,
		     const struct rollup *rollup);
/* Sends the rest unless `rc` is a failure, and releases the packer. */
int group_packer_end(struct group_packer *packer, int rc);
