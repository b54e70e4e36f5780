/*
 * The GPUs of this process, and the versions of its driver and of CUPTI, which every source sends.
 * These functions take the lock.
 */
#pragma once

#include "client-lib/sender/sender.h"

/* Copies the device. Returns -EEXIST if its ordinal is known, or -E2BIG if that is over the limit.
 */
int gpu_info_add_device(const Kprof__Device *device);
/* Replaces the versions. Their texts must live as long as the process. */
void gpu_info_set_versions(const Kprof__Versions *versions);

/* How much one sender has been given. It starts as zeros. */
struct gpu_info_sent {
	size_t device_count;
	unsigned version_changes;
};

/* Gives the sender what it lacks. After a failure, the next call goes on where this one stopped. */
int gpu_info_send(struct sender *sender, struct gpu_info_sent *sent);

/* Forgets the versions, which came from a tracer of the parent's. The caller holds the lock. */
void gpu_info_after_fork(void);
