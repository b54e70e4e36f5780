/*
 * Decides on which track a timeline draws each record. In PyTorch's format a pid is a process or a
 * GPU, and a tid is a thread or a stream. That is enough for one process per file. An export has
 * many, so a number that is taken is replaced by a synthetic one, and the track's name says what it
 * is.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"

/* A zeroed struct is empty. It grows with processes, GPUs and streams, but not with records. */
struct tracks {
	struct track_process *processes;
	struct track *tracks;
	struct track_device *devices;
	uint32_t synthetic_ids;
	struct buffer scratch;
};

struct track_place {
	uint32_t pid;
	uint32_t tid;
};

/*
 * Sets *process to the pid that stands for the source's process. For a new process it appends a
 * comma and the event that names the track to `events`. Returns 0, -ENOMEM, or -ENOENT if the
 * process is new and `may_add` is false.
 */
int tracks_process(struct tracks *tracks, const Kprof__Source *source, bool may_add,
		   struct buffer *events, uint32_t *process);

/*
 * Sets *place to the track of a GPU record. Records must come sorted by start, and `device` may be
 * NULL. Events that name new tracks are appended to `events`, each after a comma. Returns 0 or
 * -ENOMEM.
 */
int tracks_place(struct tracks *tracks, uint32_t process, const Kprof__Source *source,
		 const Kprof__Device *device, const Kprof__Record *record, struct buffer *events,
		 struct track_place *place);
/* Appends the document's members on processes and devices, each after a comma. */
void tracks_describe(const struct tracks *tracks, struct buffer *out);
void tracks_release(struct tracks *tracks);
