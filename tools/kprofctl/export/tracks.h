/*
 * Where a timeline draws each record. In PyTorch's dialect a pid is a process or a GPU, and a tid a
 * thread or a stream. One process per file makes that enough. An export has many, so a number that
 * is taken gives way to a made-up one, and the track's name says what it is.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"

/* All zeros is an empty one. It grows with processes, GPUs and streams, and not with records. */
struct tracks {
	struct track_process *processes;
	struct track *tracks;
	struct track_device *devices;
	uint32_t made_up;
	struct buffer scratch;
};

struct track_place {
	uint32_t pid;
	uint32_t tid;
};

/*
 * The pid that stands for the source's process. If it is new, -ENOENT unless `may_add`. This and
 * the next append to `events`, each after a comma, those that name a new track.
 */
int tracks_process(struct tracks *tracks, const Kprof__Source *source, bool may_add,
		   struct buffer *events, uint32_t *process);
/* For GPU work of that process, in order of start. `device` may be NULL. */
int tracks_place(struct tracks *tracks, uint32_t process, const Kprof__Source *source,
		 const Kprof__Device *device, const Kprof__Record *record, struct buffer *events,
		 struct track_place *place);
/* Appends the document's members on processes and devices, each after a comma. */
void tracks_describe(const struct tracks *tracks, struct buffer *out);
void tracks_release(struct tracks *tracks);
