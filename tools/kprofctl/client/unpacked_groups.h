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

/* A group's keys, in messages that last as long as the replies. Many groups may share each. */
struct lasting_keys {
	/* This has the kernel, the minute and the hour. */
	const Kprof__Group *work;
	/* This has the other keys. */
	const Kprof__Group *whose;
};

/* The group lasts only for the call. Anything but 0 ends the visits. */
typedef int group_visitor(void *context, const Kprof__Group *group, struct lasting_keys keys);
/*
 * Unpacks one group at a time, which takes no memory for the others. Returns what
 * unpacked_groups_make returns, or the visitor's result if that is not 0.
 */
int unpacked_groups_visit(const Kprof__QueryRequest *query, Kprof__Reply *const *replies,
			  size_t reply_count, group_visitor *visit, void *context);
void unpacked_groups_release(struct unpacked_groups *groups);
