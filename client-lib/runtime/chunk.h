/* A piece of a thread's buffer: records of one source, and the names that they use. */
#pragma once

#include "client-lib/runtime/recorder.h"
#include "client-lib/sender/sender.h"

enum entry_type {
	ENTRY_NAME,
	ENTRY_WORK,
};

struct entry {
	enum entry_type type;
	/* From here to the next entry: a multiple of 8. */
	uint32_t bytes;
};

struct name_copy {
	struct entry entry;
	struct name name;
	char text[];
};

struct work_entry {
	struct entry entry;
	/* Earlier in the same chunk. */
	struct name_copy *name;
	struct work work;
	/* To the end of the entry. */
	struct kprof_metric metrics[];
};

struct chunk {
	struct chunk *prev;
	struct chunk *next;
	struct source *source;
	size_t capacity;
	size_t length;
	size_t records;
	_Alignas(8) uint8_t entries[];
};

/* An empty one for the present source, or NULL if the cap or the allocator refuses. */
struct chunk *chunk_new(size_t capacity);
/* Passes it to the background thread. Needs the lock. */
void chunk_queue(struct chunk *chunk);
/* For the background thread: gives the records of all queued chunks to their sources. */
void chunks_deliver(void);
