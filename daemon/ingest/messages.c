/*
 * Handles each message of a client. All but definitions become jobs for the writer, and are
 * answered when the writer has committed them.
 */
#include <errno.h>

#include "daemon/base/unpack.h"
#include "daemon/ingest/connection.h"
#include "daemon/ingest/decode.h"
#include "daemon/ingest/hello.h"
#include "proto/wire/limits.h"

/* This carries a message to the writer and back. */
struct message_job {
	struct writer_job job;
	struct connection *connection;
	Kprof__FromSource *message;
	struct batch batch;
	struct source_progress progress;
	/* It ends an import whose steps have not all been found, so it is to run again. */
	bool awaits_steps;
	bool by_content;
};

static struct message_job *job_of(struct writer_job *job)
{
	return CONTAINER_OF(job, struct message_job, job);
}

static void job_free(struct message_job *job)
{
	batch_release(&job->batch);
	kprof__from_source__free_unpacked(job->message, NULL);
	free(job->progress.job);
	free(job);
}

static int store_hello(struct message_job *job, struct store *store)
{
	const Kprof__Hello *hello = job->message->hello;
	struct identity *identity = &job->connection->identity;
	if (hello->imported && hello->has_content_id)
		return store_connect_import(store, hello, identity, &job->progress,
					    &job->by_content);
	return store_connect(store, identity, &job->progress);
}

static int store_batch(struct message_job *job, struct store *store)
{
	const struct identity *identity = &job->connection->identity;
	int rc = batch_unpack_records(&job->batch);
	rc = rc < 0 ? store_fail(store, rc)
		    : store_append(store, identity, &job->batch, &job->progress);
	batch_drop_records(&job->batch);
	if (rc == 0 && job->message->batch->goodbye && identity->source->imported)
		rc = store_settle_steps_of(store, identity);
	job->awaits_steps = rc > 0;
	return rc < 0 ? rc : 0;
}

static int store_message(struct writer_job *base, struct store *store)
{
	struct message_job *job = job_of(base);
	if (job->message->message_case == KPROF__FROM_SOURCE__MESSAGE_HELLO)
		return store_hello(job, store);
	if (job->message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH)
		return store_batch(job, store);
	/* The answer to an order only waits behind the batches that came before it. */
	return 0;
}

static void send_welcome(struct connection *connection, const struct message_job *job)
{
	const struct source_progress *progress = &job->progress;
	Kprof__Welcome welcome = KPROF__WELCOME__INIT;
	welcome.has_by_content = welcome.by_content = job->by_content;
	welcome.version = PROTOCOL_VERSION;
	welcome.stored_batch = progress->stored_batch;
	welcome.finished = progress->finished;
	welcome.job = progress->job;
	welcome.has_rank = progress->has_rank;
	welcome.rank = progress->rank;
	uint32_t kinds[KIND_COUNT];
	welcome.kinds = kinds;
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (kind_is_in(kind, KINDS_SENT))
			kinds[welcome.n_kinds++] = (uint32_t)kind;
	uint32_t tags[COLUMN_COUNT];
	welcome.columns = tags;
	for (int tag = 0; tag < COLUMN_COUNT; tag++)
		tags[welcome.n_columns++] = (uint32_t)tag;
	enforcement_fill_welcome(connection, &welcome);
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_WELCOME;
	message.welcome = &welcome;
	connection->stored_batch = connection->acknowledged_batch = progress->stored_batch;
	if (!connection_send(connection, &message))
		failure_from_code(&connection->failure, -ENOMEM);
	orders_enforce_policy(connection);
}

static void answer(struct message_job *job)
{
	struct connection *connection = job->connection;
	if (!job->job.committed)
		failure_set(&connection->failure, -EAGAIN,
			    "the daemon is stopping, and cannot write its store");
	else if (job->progress.refusal)
		failure_set(&connection->failure, -EPROTO, "%s", job->progress.refusal);
	else if (job->message->message_case == KPROF__FROM_SOURCE__MESSAGE_HELLO)
		send_welcome(connection, job);
	else if (job->message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH)
		connection_acknowledge(connection, job->progress.stored_batch);
	else
		orders_take_answer(connection, job->message->order_done);
}

static void on_stored(struct loop_task *task)
{
	struct message_job *job = CONTAINER_OF(task, struct message_job, job.done);
	struct connection *connection = job->connection;
	size_t bytes = job->job.bytes;
	if (job->awaits_steps && job->job.committed && !connection->is_disconnecting) {
		connection_submit(connection, &job->job);
	} else {
		answer(job);
		bytes += batch_release(&job->batch);
		job_free(job);
	}
	connection_job_done(connection, bytes);
}

/* Each take_ function returns whether the job is to go to the writer. */

static bool take_hello(struct connection *connection, struct message_job *job)
{
	job->job.urgent = true;
	enforcement_take_hello(connection, job->message->hello);
	return hello_identify(job->message->hello, &connection->peer, &connection->cgroup,
			      &connection->identity, &connection->failure) == 0;
}

static bool take_batch(struct connection *connection, struct message_job *job)
{
	Kprof__Batch *batch = job->message->batch;
	if (decode_batch(&connection->dictionary, batch, &job->batch, &connection->failure) < 0)
		return false;
	if (connection->last_batch && batch->number > connection->last_batch + 1 &&
	    batch->number > connection->stored_batch + 1) {
		failure_set(&connection->failure, -EBADMSG,
			    "batch %lu follows batch %lu, so some are missing", batch->number,
			    connection->last_batch);
		return false;
	}
	shared_counts_note_batch(connection, batch);
	enforcement_explain_pauses(connection, batch);
	connection->last_batch = batch->number;
	connection->sent_last_batch |= batch->goodbye;
	job->job.urgent = batch->flush || batch->goodbye;
	/* This bounds the records of a transaction too, however well they are packed. */
	job->job.bytes += batch_bytes(&job->batch);
	return true;
}

static bool take_order_done(struct connection *connection, struct message_job *job)
{
	const Kprof__OrderDone *done = job->message->order_done;
	if (done->n_unfinished > LIMIT_UNFINISHED)
		failure_set(&connection->failure, -E2BIG, "more than %u unfinished launches",
			    LIMIT_UNFINISHED);
	job->job.urgent = true;
	return !connection->failure.code && orders_is_awaited(connection, done->id);
}

static bool take_message(struct connection *connection, struct message_job *job)
{
	Kprof__FromSource__MessageCase kind = job->message->message_case;
	if ((kind == KPROF__FROM_SOURCE__MESSAGE_HELLO) != !connection->identity.source) {
		failure_set(&connection->failure, -EBADMSG,
			    "a connection must start with a hello, and have only one");
		return false;
	}
	switch (kind) {
	case KPROF__FROM_SOURCE__MESSAGE_HELLO:
		return take_hello(connection, job);
	case KPROF__FROM_SOURCE__MESSAGE_BATCH:
		return take_batch(connection, job);
	case KPROF__FROM_SOURCE__MESSAGE_ORDER_DONE:
		return take_order_done(connection, job);
	case KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS:
		if (job->message->definitions->reset)
			connection_reset_dictionary(connection);
		dictionary_define(&connection->dictionary, job->message->definitions,
				  &connection->failure);
		return false;
	default:
		failure_set(&connection->failure, -EBADMSG,
			    "a message of a kind that this daemon does not know");
		return false;
	}
}

void messages_take(struct connection *connection, struct cursor payload)
{
	struct message_job *job = malloc(sizeof(*job));
	if (!job) {
		failure_from_code(&connection->failure, -ENOMEM);
		return;
	}
	*job = (struct message_job){.job = {.run = store_message, .done.run = on_stored},
				    .connection = connection};
	ProtobufCMessage *message;
	int rc =
		unpack_message(&kprof__from_source__descriptor, payload, &message, &job->job.bytes);
	job->message = (Kprof__FromSource *)message;
	job->job.bytes += sizeof(*job);
	if (rc == -EBADMSG)
		failure_set(&connection->failure, rc,
			    "a frame is not a message of kprof's protocol");
	else if (rc == -E2BIG)
		failure_set(&connection->failure, rc, "a message has too many parts");
	if (failure_from_code(&connection->failure, rc) < 0 || !take_message(connection, job))
		job_free(job);
	else if (job->message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH)
		gpu_index_submit(connection, &job->job, job->message->batch);
	else
		connection_submit(connection, &job->job);
}
