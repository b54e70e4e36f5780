/* Turns the packed groups of an answer into the messages that they stand for. */
#pragma once

#include "proto/control.pb-c.h"

/* It owns the messages, which borrow from the replies and the request. A zeroed one is empty. */
struct unpacked_groups {
	Kprof__Group **list;
	size_t count;
	struct unpacked_group *items;
	Kprof__MetricSum *metrics;
	Kprof__MetricSum **metric_list;
};

/*
 * Unpacks the groups of the replies to `query`. The texts of its metrics must outlive *groups,
 * which the caller releases, also after a failure. Returns 0, -ENOMEM or -EBADMSG.
 */
int unpacked_groups_make(const Kprof__QueryRequest *query, Kprof__Reply *const *replies,
			 size_t reply_count, struct unpacked_groups *groups);
void unpacked_groups_release(struct unpacked_groups *groups);
