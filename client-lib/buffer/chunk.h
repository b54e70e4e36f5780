/*
 * A chunk is a piece of one thread's buffer, and holds records of one source. The thread appends
 * entries to it with chunk_writer.h and queues it. The sender thread then reads it once, from the
 * front, and returns it to the pool.
 *
 * There are three types of entry. A name and a template are written once for each chunk, so most
 * records add only their times:
 *
 *    +------+----------+--------+--------+----------+--------+---------+--------+
 *    | name | template | record | record | template | record : metrics | record | ...
 *    +------+----------+--------+--------+----------+--------+---------+--------+
 *      ^ ^     |   ^       |        |       |   ^       |                  |
 *      | +-----+   +-------+--------+       |   +-------+------------------+
 *      +------------------------------------+
 *
 * An entry refers only to earlier ones of the same chunk, so a chunk can be read or dropped by
 * itself. Only one thread has a chunk at a time.
 */
#pragma once

#include <stdatomic.h>

#include "client-lib/buffer/loss_counter.h"
#include "client-lib/buffer/record.h"
#include "client-lib/sender/sender.h"

/* This is below the size for which malloc maps fresh pages each time. */
#define CHUNK_MAX_BYTES (120U << 10)

/* Every entry begins with this header. */
struct entry {
	/* This is the distance to the next entry, and a multiple of 8. */
	uint32_t bytes;
	/* In a record it is the offset of its template. In a name or a template it is 0. */
	uint32_t template_offset;
};

struct name_copy {
	struct entry entry;
	/* The chunk writer finds the copy by `key`, and last compared its text in `visit`. */
	uint64_t key;
	uint64_t visit;
	struct name name;
	char text[];
};

/*
 * A template holds what repeats from record to record. That is then copied between cores, and
 * looked up in the dictionary, only once for each chunk.
 */
struct record_template {
	struct entry entry;
	struct name_copy *name;
	union {
		uint64_t stream;
		uint64_t thread;
	};
	/* The fields from here to `device` are not set for ranges and launch calls. */
	uint64_t graph;
	struct shape shape;
	uint32_t device;
	enum family family;
	/* The sender thread keeps the number of the name and shape here. */
	struct shape_number number;
};

/* Only the first record_entry_bytes of this are stored. Metrics fill the rest of the entry. */
struct record_entry {
	struct entry entry;
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t correlation;
	union {
		uint64_t bytes;
		uint64_t depth;
	};
	union {
		uint64_t self_ns;
		uint64_t graph_node;
	};
};

/*
 * A GPU record outside a graph lacks the last field. A buffer then holds a fifth more of them, and
 * each takes 8% less time. `graph` is not read if `on_host` is true.
 */
static inline size_t record_entry_bytes(bool on_host, const uint64_t *graph)
{
	if (on_host || *graph != VALUE_UNKNOWN)
		return sizeof(struct record_entry);
	return offsetof(struct record_entry, graph_node);
}

struct chunk {
	struct chunk *prev;
	struct chunk *next;
	/* This folder only compares it. process/source.h defines it. */
	struct source *source;
	size_t capacity;
	size_t length;
	_Alignas(8) uint8_t entries[];
};

/*
 * New records belong to this source, so a chunk of any other takes no more. It is NULL until a
 * source is needed. Only process/source_list.c sets it, under the lock.
 */
extern __attribute__((visibility("hidden"))) struct source *_Atomic chunk_present_source;

/* Adds the chunk's records to the sender, which counts those that it cannot take as lost. */
void chunk_send_records(struct chunk *chunk, struct sender *sender);
/* Counts each of the chunk's records as lost to a full buffer. */
void chunk_count_as_lost(const struct chunk *chunk, struct loss_counter *counter);
