/* What the files behind ingest.h share. The loop's thread only. */
#pragma once

#include "daemon/ingest/cgroup.h"
#include "daemon/ingest/dictionary.h"
#include "daemon/ingest/gpus.h"
#include "daemon/ingest/ingest.h"
#include "proto/util/hash.h"
#include "proto/wire/frame.h"

/* One user's share, so that nobody can use up what the others need. */
struct quota {
	uid_t uid;
	struct connection *connections;
	size_t connection_count;
	/* In jobs that the writer has not finished, and in dictionaries and partial frames. */
	size_t queued_bytes;
	size_t held_bytes;
	/* Some connection waits for queued_bytes to fall. */
	bool throttled;
	UT_hash_handle hh;
};

struct ingest {
	uv_loop_t *loop;
	struct loop_queue *loop_queue;
	struct writer *writer;
	struct quota *quotas;
	size_t max_connections_per_user;
	uint64_t last_order_id;

	struct gpus gpus;
	/* Read again, off the loop, when a UUID is not among them. */
	struct gpus new_gpus;
	uv_work_t gpu_reading;
	bool reading_gpus;
	uint64_t gpus_read_ns;
};

struct connection {
	struct ingest *ingest;
	struct quota *quota;
	struct connection *prev, *next;
	uv_pipe_t pipe;
	struct peer peer;
	struct cgroup_facts cgroup;
	/* identity.source is NULL before the hello. The writer reads it. */
	struct identity identity;

	struct frame_reader reader;
	struct dictionary dictionary;
	uv_work_t demangling;
	int demangling_result;
	bool is_demangling;
	bool is_reading;
	/* The client has sent its last byte. */
	bool at_end;
	/* No more frames are taken, and the disconnect job is on its way. */
	bool is_disconnecting;
	bool sent_last_batch;
	size_t queued_bytes;
	size_t held_bytes;
	struct writer_job disconnect;
	/* Why it ends, which the client is told last. */
	struct failure failure;

	struct buffer outgoing;
	struct buffer sending;
	uv_write_t write;
	bool is_writing;
	/* The last batch that was read, that was stored, and that the client was told of. */
	uint64_t last_batch;
	uint64_t stored_batch;
	uint64_t acknowledged_batch;

	struct awaited_answer *awaited;
};

/* ingest.c */
void ingest_remove_connection(struct connection *connection);
void ingest_set_device_index(struct ingest *ingest, Kprof__Device *device, bool imported);

/* connection.c */
void connection_open(struct connection *connection, int fd);
void connection_submit(struct connection *connection, struct writer_job *job);
void connection_job_done(struct connection *connection, size_t bytes);
/* False if the client has left too much unread. */
bool connection_send(struct connection *connection, const Kprof__ToSource *message);
void connection_acknowledge(struct connection *connection, uint64_t batch);

/* messages.c. Failures go to connection->failure. */
void messages_take(struct connection *connection, struct cursor payload);

/* orders.c */
bool orders_is_awaited(const struct connection *connection, uint64_t id);
/* Takes the unfinished launches out of `done`. */
void orders_take_answer(struct connection *connection, Kprof__OrderDone *done);
void orders_abandon(struct connection *connection);
