/* Collects groups in the form that proto/wire/packed_groups.h describes, and sends them. */
#pragma once

#include "daemon/query/answer/answer.h"
#include "daemon/query/statistics/key_values.h"
#include "daemon/store/format/rollup.h"
#include "proto/wire/packed_groups.h"

/* Initialise this as {.answer = answer}. */
struct group_packer {
	struct answer *answer;
	/* This is a hash table, in the sequence of the keys' numbers. */
	struct numbered_keys *keys;
	struct buffer groups;
};

/* Returns whether the request allows its groups to be packed. */
bool group_packer_is_allowed(const Kprof__QueryRequest *request);

/* Fills an item for each metric that the request names. */
void group_packer_list_metrics(const struct group_packer *packer, const struct stats *stats,
			       struct packed_metric *metrics);
/*
 * Adds a group, which has at least one record. Its keys must not have the shape, and its metrics
 * are those given. *other_keys is the number of its keys beside GROUPS_OF_WORK. It is set if it is
 * VALUE_UNKNOWN, and otherwise `keys` may lack those.
 */
int group_packer_add(struct group_packer *packer, struct key_values keys,
		     const struct rollup *rollup, const struct packed_metric *metrics,
		     uint64_t *other_keys);
int group_packer_send(const struct group_packer *packer);
void group_packer_release(struct group_packer *packer);
