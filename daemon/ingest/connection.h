/* The state that the files behind ingest.h share. Only the loop's thread may use it. */
#pragma once

#include "daemon/ingest/cgroup.h"
#include "daemon/ingest/dictionary.h"
#include "daemon/ingest/gpus.h"
#include "daemon/ingest/ingest.h"
#include "proto/util/hash.h"
#include "proto/wire/frame.h"

/* This counts what one user's connections use, so that no user can starve the others. */
struct quota {
	uid_t uid;
	struct connection *connections;
	size_t connection_count;
	/* This memory is in jobs that the writer has not finished. */
	size_t queued_bytes;
	/* This memory is in dictionaries and partial frames. */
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
	size_t max_connections;
	uint64_t last_order_id;
	/* It is NULL in a private daemon. */
	struct policy_keeper *policy;
	uv_timer_t policy_timer;

	struct gpus gpus;
	/* When a UUID is not in `gpus`, a worker thread reads the list again into this one. */
	struct gpus new_gpus;
	uv_work_t gpu_reading;
	bool reading_gpus;
	/* The last reading began at this steady time. */
	uint64_t gpus_read_ns;
	/* These connections hold a batch back until the list has been read, or the timer ends. */
	struct connection *gpu_waiters;
	uv_timer_t gpu_timer;

	/* It runs while any connection has shared memory. */
	uv_timer_t counts_timer;
};

/* The counts of NCCL calls that a program keeps in shared memory. */
struct connection_counts {
	/* It is NULL until the program asks for it, and then stays. The writer's thread reads it
	 * too. */
	const struct shared_counts *_Atomic shared;
	/* The memory had the first change at the last look, and the writer has been given the
	 * second. */
	uint64_t seen_change;
	uint64_t taken_change;
	struct writer_job job;
	bool is_storing;
};

/* How a connection's program stands with the policy. */
struct enforcement {
	/* These come from its hello. */
	bool knows_policy;
	bool untraced;
	uint32_t lot;
	/* It is told nothing before its welcome. */
	bool welcomed;
	/* This is the last verdict that it was told. */
	bool excluded;
	/* Without knows_policy, a user has paused it until this steady time. */
	uint64_t paused_until_ns;
};

struct connection {
	struct ingest *ingest;
	struct quota *quota;
	struct connection *prev, *next;
	uv_pipe_t pipe;
	struct peer peer;
	struct cgroup_facts cgroup;
	/* Its `source` is NULL before the hello. The writer's thread reads it too. */
	struct identity identity;

	struct frame_reader reader;
	struct dictionary dictionary;
	uv_work_t demangling;
	int demangling_result;
	bool is_demangling;
	bool is_reading;
	/* The client has sent its last byte. */
	bool at_end;
	/* No more frames are taken, and the disconnect job has been submitted. */
	bool is_disconnecting;
	/* A batch has said that the source exits cleanly. */
	bool sent_last_batch;
	size_t queued_bytes;
	size_t held_bytes;
	struct writer_job disconnect;
	/* This is why the connection ends. It is the last thing that the client is sent. */
	struct failure failure;

	/* Replies wait in `outgoing` while libuv writes those in `sending`. */
	struct buffer outgoing;
	struct buffer sending;
	uv_write_t write;
	bool is_writing;
	/* These number the last batch that was read, that was stored, and that was acknowledged. */
	uint64_t last_batch;
	uint64_t stored_batch;
	uint64_t acknowledged_batch;

	struct connection_counts counts;

	/* This lists the orders that the client has not answered yet. */
	struct awaited_answer *awaited;
	struct enforcement enforcement;

	/* These are copies of its GPUs whose index is not known yet. */
	Kprof__Device *unindexed[GPUS_MAX];
	size_t unindexed_count;
	/* While a job is held back for the list of GPUs, no frames are taken. */
	struct writer_job *held_job;
	Kprof__Batch *held_batch;
	uint64_t held_ns;
	struct connection *next_gpu_waiter;
};

/* Frees a closed connection, and its user's quota if it was the last. */
void ingest_remove_connection(struct connection *connection);

/* Reads the list of the node's GPUs for the first time. */
void gpu_index_init(struct ingest *ingest);
/*
 * Gives the batch's devices the indexes by which nvidia-smi shows them, and submits its job. If the
 * list of GPUs has to be read again for that, the job is held back meanwhile.
 */
void gpu_index_submit(struct connection *connection, struct writer_job *job, Kprof__Batch *batch);
/* Frees the connection's copies of devices. */
void gpu_index_release(struct connection *connection);

/* Notes a batch's communicators, and shares memory for their counts if the batch asks for it. */
void shared_counts_note_batch(struct connection *connection, const Kprof__Batch *batch);
/* Stores the counts in the shared memory, if there is any. It runs on the writer's thread. */
int shared_counts_store(const struct connection *connection, struct store *store);
/* Unmaps the memory, once the connection has no more jobs. */
void shared_counts_release(struct connection *connection);

/* Starts to read from `fd`, which the connection then owns. */
void connection_open(struct connection *connection, int fd);
/* Takes the frames that have come, as far as there is room, or ends a connection that has failed.
 */
void connection_advance(struct connection *connection);
/* Passes a job to the writer, and counts its bytes against the connection's limits. */
void connection_submit(struct connection *connection, struct writer_job *job);
/* Gives back the bytes of a finished job, and reads on if that has made room. */
void connection_job_done(struct connection *connection, size_t bytes);
/*
 * Empties the dictionary. If waiting batches still use it, it counts as queued until the last of
 * them is done.
 */
void connection_reset_dictionary(struct connection *connection);
/*
 * Queues a message for the client. Returns false if the client has left too much unread, or if
 * there is no memory.
 */
bool connection_send(struct connection *connection, const Kprof__ToSource *message);
/* Tells the client that this batch and all before it are on disk. */
void connection_acknowledge(struct connection *connection, uint64_t batch);

/* Handles one frame from the client. A failure is stored in connection->failure. */
void messages_take(struct connection *connection, struct cursor payload);

/* Returns whether the order with this id still waits for the connection's answer. */
bool orders_is_awaited(const struct connection *connection, uint64_t id);
/* Completes an order's result, and takes over the list of unfinished launches in `done`. */
void orders_take_answer(struct connection *connection, Kprof__OrderDone *done);
/* Stops waiting for any answers from a connection that has ended. */
void orders_abandon(struct connection *connection);
/* Tells the program if the policy now says otherwise for it, and waits for no answer. */
void orders_enforce_policy(struct connection *connection);

void enforcement_take_hello(struct connection *connection, const Kprof__Hello *hello);
/* Puts the first verdict into the welcome, if the library can read it there. */
void enforcement_fill_welcome(struct connection *connection, Kprof__Welcome *welcome);
/* Asks the policy again. Returns true if the program must be sent *order. */
bool enforcement_update(struct connection *connection, Kprof__Order *order);
/* Changes a user's order where it would end the policy's pause. */
void enforcement_adapt_order(struct connection *connection, Kprof__Order *order);
/* Names the policy as the reason for a pause, which the library of release 0.1.0 cannot do. */
void enforcement_explain_pauses(const struct connection *connection, Kprof__Batch *batch);
