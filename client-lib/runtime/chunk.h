/* A piece of a thread's buffer: records of one source, and the names that they use. */
#pragma once

#include "client-lib/runtime/recorder.h"
#include "client-lib/sender/sender.h"

/* Below the size for which malloc maps fresh pages each time. */
#define CHUNK_MAX_BYTES (120U << 10)
/* Chunks pass between cores, so both sides ask for memory this far ahead. */
#define PREFETCH_BYTES 512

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
	/* The recorder's: what it finds the copy by, and in which visit it last compared the text.
	 */
	uint64_t key;
	uint64_t visit;
	struct name name;
	char text[];
};

struct work_entry {
	struct entry entry;
	/* Earlier in the same chunk. */
	struct name_copy *name;
	/* Cut short to work_bytes. Metrics follow it, to the end of the entry. */
	struct work work;
};

static inline size_t work_bytes(Kprof__Kind kind)
{
	return kind_is_on_host(kind) ? offsetof(struct work, self_ns) + sizeof(uint64_t)
				     : sizeof(struct work);
}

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
