/*
 * Tracks what is open on the calling thread: ranges, and kernels that are timed on the host. Each
 * instant is the self time of the open range that began last. No function here changes errno.
 */
#pragma once

#include "client-lib/tracers/host/frame_stack.h"

/*
 * Opens a range for `owner`, which is any address. With no audience its frame only waits for its
 * end, and the texts are not read. Returns how many other frames the owner has open, or a negative
 * errno.
 */
int frames_begin_range(const void *owner, const char *name, const char *category,
		       unsigned audiences);
/* Opens a kernel that the host times, as frames_begin_range does. Returns 0 or a negative errno. */
int frames_begin_kernel(const void *owner, const struct record *record, unsigned audiences);
/*
 * Closes the owner's last frame and records it. `stack` is the calling thread's, with no range left
 * skipped, or NULL. Returns how many frames the owner has left, or a negative errno.
 */
int frames_end(struct frame_stack *stack, const void *owner);
/* Renames the frame that frames_end would close. It keeps its name if memory runs out. */
void frames_rename(const void *owner, const char *name);

/* Records a range whose times are given, as a child of the innermost open one. */
int frames_add_child(const struct record *record, unsigned audiences);
/*
 * Passes on a finished record, as dispatch_record does. `began_ns` is its start on the steady
 * clock, or 0 if the library did not time it.
 */
int frames_dispatch(const struct record *record, unsigned audiences, uint64_t began_ns);
/* Adds a value to the frame on top. Returns -ENOENT if nothing is open. */
int frames_add_metric(const struct kprof_metric *metric);
