/* The daemon's end of a real socket, driven from the test's own thread. It checks all it reads. */
#pragma once

#include "client-lib/sender/sender.h"
#include "proto/wire/frame.h"

struct peer {
	char dir[64];
	int listener;
	int fd;
	struct frame_reader reader;

	/* Of the present connection. */
	bool greeted;
	size_t text_bytes;
	size_t name_count;
	size_t shape_count;
	uint64_t name_values[LIMIT_DICTIONARY_NAMES];
	uint64_t shape_values[LIMIT_DICTIONARY_SHAPES];

	/* Of all connections. A batch that comes twice is counted once. */
	uint64_t last_batch;
	uint64_t batches_read;
	uint64_t records;
	uint64_t losses[LOSS_CAUSE_COUNT];
	unsigned resets;
	unsigned flushes;
	bool goodbye;
	uint64_t answered_order;
	uint64_t batch_before_answer;
};

struct peer *peer_new(void);
void peer_free(struct peer *peer);
/*
 * Accepts and reads what is there. Each record's correlation id must be the number that its name
 * starts with, plus its shape's registers if it has any.
 */
void peer_read(struct peer *peer);
void peer_send(const struct peer *peer, const Kprof__ToSource *message);
void peer_hang_up(struct peer *peer);
