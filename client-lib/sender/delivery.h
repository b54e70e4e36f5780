/* Writes a frame queue to the daemon, reconnecting as often as needed, and reads the replies. */
#pragma once

#include "client-lib/sender/frame_queue.h"
#include "client-lib/sender/guarded_socket.h"
#include "client-lib/sender/sender.h"
#include "proto/wire/frame.h"

#define DELIVERY_MAX_ORDERS 32

/* Start it as zeros except for `dir`, which it then owns. */
struct delivery {
	char *dir;
	struct frame_queue queue;
	struct guarded_socket socket;
	struct frame_reader reader;
	uint64_t next_connect_ns;
	uint64_t retry_ns;
	/* This is when bytes last moved, or a batch was last acknowledged. */
	uint64_t progress_ns;

	Kprof__ToSource *welcome;
	/* This mapping has come from the daemon, and has not been taken yet. */
	struct shared_counts *shared_counts;
	/* The daemon has said whether its policy excludes this source. It is not taken yet. */
	bool has_verdict;
	bool excluded;
	size_t order_count;
	struct order orders[DELIVERY_MAX_ORDERS];

	/* This negative errno says why the last connection failed. */
	int failure;
	/* The last try found no daemon to connect to. */
	bool absent;
	/* The failure is final. */
	bool refused;
	char error[LIMIT_TEXT_BYTES];
};

/* Connects, sends and receives. It is the whole of sender_poll, and returns what that does. */
int delivery_poll(struct delivery *delivery, int timeout_ms);
/* Closes the connection, and frees all that the delivery owns. */
void delivery_release(struct delivery *delivery);
