/* A piece of a thread's buffer: records of one source, and what they have in common. */
#pragma once

#include "client-lib/buffer/recorder.h"
#include "client-lib/sender/sender.h"

/* Below the size for which malloc maps fresh pages each time. */
#define CHUNK_MAX_BYTES (120U << 10)
/* Chunks pass between cores, so both sides ask for memory this far ahead. */
#define PREFETCH_BYTES 512

/* A name, a template or a record. Each refers only to earlier ones of the same chunk. */
struct entry {
	/* From here to the next entry: a multiple of 8. */
	uint32_t bytes;
	/* The offset of a record's template. 0 in the other two. */
	uint32_t template_offset;
};

struct name_copy {
	struct entry entry;
	/* The writer's: what it finds the copy by, and in which visit it last compared the text. */
	uint64_t key;
	uint64_t visit;
	struct name name;
	char text[];
};

/* What repeats from record to record, so that it crosses cores and is looked up once a chunk. */
struct record_template {
	struct entry entry;
	struct name_copy *name;
	union {
		uint64_t stream;
		uint64_t thread;
	};
	/* These three are not set for work on the host. */
	uint64_t graph;
	struct shape shape;
	uint32_t device;
	enum family family;
	/* The sender thread's. */
	struct shape_number number;
};

/* Cut short to record_entry_bytes. Metrics follow it, to the end of the entry. */
struct record_entry {
	struct entry entry;
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t correlation;
	union {
		uint64_t bytes;
		uint64_t depth;
	};
	uint64_t self_ns;
};

static inline size_t record_entry_bytes(bool on_host)
{
	return on_host ? sizeof(struct record_entry) : offsetof(struct record_entry, self_ns);
}

struct chunk {
	struct chunk *prev;
	struct chunk *next;
	struct source *source;
	size_t capacity;
	size_t length;
	_Alignas(8) uint8_t entries[];
};

/* An empty one for the present source, or NULL if the cap or the allocator refuses. */
struct chunk *chunk_new(size_t capacity);
/* Passes it to the sender thread. Needs the lock. */
void chunk_queue(struct chunk *chunk);
/* For the sender thread: gives the records of all queued chunks to their sources. */
void chunks_deliver(void);
