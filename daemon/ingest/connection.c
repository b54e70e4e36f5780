/*
 * Moves one connection's bytes. It reads no faster than the store writes, sends replies, and ends
 * the connection.
 *
 * connection_advance runs after every event and picks the next state:
 *
 *     reading         frames are taken as they arrive
 *     throttled       too many bytes wait for the writer, until a job is done
 *     demangling      a worker thread has the dictionary, until all new names are ready
 *     holding         a batch waits for the list of GPUs to be read again
 *     disconnecting   after an error or the end of the stream; the pipe closes once the
 *                     writer has finished this connection's last job
 *
 * Only the first state reads from the socket, so a fast client fills its own buffer and not the
 * daemon's memory.
 */
#include "daemon/ingest/connection.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "proto/wire/limits.h"

#define FIRST_READ_BYTES (64U << 10)
/* The rest of a frame is read in pieces of this size, so that a full batch is moved only once. */
#define MAX_READ_BYTES (192U << 10)
/* Reading stops while this much of a connection's data waits for the writer. */
#define MAX_QUEUED_BYTES (16U << 20)
/* A connection with this much waiting asks for a commit, and goes on while that is written. */
#define URGENT_BYTES (MAX_QUEUED_BYTES / 4)
#define MAX_QUEUED_BYTES_PER_USER (64U << 20)
/* Past this, a connection that needs more memory is closed, and its client tries again later. */
#define MAX_HELD_BYTES_PER_USER (512U << 20)
#define ALWAYS_ALLOWED_BYTES (256U << 10)
#define MAX_OUTGOING_BYTES (64U << 10)

static uv_stream_t *stream_of(struct connection *connection)
{
	return (uv_stream_t *)&connection->pipe;
}

static void flush(struct connection *connection);

static void on_written(uv_write_t *write, int status)
{
	struct connection *connection = CONTAINER_OF(write, struct connection, write);
	connection->is_writing = false;
	buffer_release(&connection->sending);
	if (status == 0)
		flush(connection);
}

/* An acknowledgement covers all before it, so a client that reads late is owed only one. */
static void append_acknowledgement(struct connection *connection)
{
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_STORED_BATCH;
	message.stored_batch = connection->stored_batch;
	if (connection->stored_batch > connection->acknowledged_batch &&
	    frame_append(&connection->outgoing, &message.base) == 0)
		connection->acknowledged_batch = connection->stored_batch;
}

/* A failed write changes nothing: what the client sent before it left is still to be stored. */
static void flush(struct connection *connection)
{
	struct buffer *outgoing = &connection->outgoing;
	if (connection->is_writing || uv_is_closing((uv_handle_t *)&connection->pipe))
		return;
	append_acknowledgement(connection);
	uv_buf_t bytes = uv_buf_init((char *)outgoing->data, (unsigned)outgoing->length);
	int written = bytes.len ? uv_try_write(stream_of(connection), &bytes, 1) : 0;
	if (written == UV_EAGAIN)
		written = 0;
	if (written < 0 || (size_t)written == bytes.len) {
		buffer_clear(outgoing);
		return;
	}
	connection->sending = *outgoing;
	*outgoing = (struct buffer){0};
	bytes = uv_buf_init(bytes.base + written, (unsigned)(bytes.len - (size_t)written));
	connection->is_writing =
		uv_write(&connection->write, stream_of(connection), &bytes, 1, on_written) == 0;
	if (!connection->is_writing)
		buffer_release(&connection->sending);
}

bool connection_send(struct connection *connection, const Kprof__ToSource *message)
{
	if (connection->outgoing.length > MAX_OUTGOING_BYTES ||
	    frame_append(&connection->outgoing, &message->base) < 0)
		return false;
	flush(connection);
	return true;
}

void connection_acknowledge(struct connection *connection, uint64_t batch)
{
	connection->stored_batch = batch;
	flush(connection);
}

static void on_closed(uv_handle_t *handle)
{
	struct connection *connection = CONTAINER_OF(handle, struct connection, pipe);
	buffer_release(&connection->outgoing);
	kprof__source__free_unpacked(connection->identity.source, NULL);
	gpu_index_release(connection);
	shared_counts_release(connection);
	ingest_remove_connection(connection);
}

static void send_failure(struct connection *connection)
{
	const struct failure *failure = &connection->failure;
	log_client("closed the connection of pid %d of uid %u: %s", connection->peer.pid,
		   connection->peer.uid, failure->message);
	Kprof__Error error = KPROF__ERROR__INIT;
	error.code = (uint32_t)-failure->code;
	error.message = (char *)failure->message;
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_ERROR;
	message.error = &error;
	connection_send(connection, &message);
}

static void on_disconnected(struct loop_task *task)
{
	struct connection *connection = CONTAINER_OF(task, struct connection, disconnect.done);
	orders_abandon(connection);
	if (connection->failure.code)
		send_failure(connection);
	uv_close((uv_handle_t *)&connection->pipe, on_closed);
}

static int store_disconnect_job(struct writer_job *job, struct store *store)
{
	const struct connection *connection = CONTAINER_OF(job, struct connection, disconnect);
	int rc = shared_counts_store(connection, store);
	return rc < 0 ? rc : store_disconnect(store, &connection->identity);
}

static void count_held(struct connection *connection)
{
	struct quota *quota = connection->quota;
	size_t bytes =
		connection->reader.buffer.capacity + dictionary_bytes(&connection->dictionary);
	quota->held_bytes += bytes - connection->held_bytes;
	if (bytes > connection->held_bytes && bytes > ALWAYS_ALLOWED_BYTES &&
	    quota->held_bytes > MAX_HELD_BYTES_PER_USER)
		failure_set(&connection->failure, -ENOMEM,
			    "this user's connections hold too much of the daemon's memory");
	connection->held_bytes = bytes;
}

void connection_reset_dictionary(struct connection *connection)
{
	size_t bytes = dictionary_release(&connection->dictionary);
	connection->queued_bytes += bytes;
	connection->quota->queued_bytes += bytes;
}

/* The disconnect job is the connection's last, so no job refers to it afterwards. */
static void begin_disconnect(struct connection *connection)
{
	assert(!connection->is_demangling);
	connection->is_disconnecting = true;
	uv_read_stop(stream_of(connection));
	frame_reader_release(&connection->reader);
	connection_reset_dictionary(connection);
	count_held(connection);
	connection->disconnect = (struct writer_job){
		.run = store_disconnect_job, .done.run = on_disconnected, .urgent = true};
	if (connection->identity.source)
		writer_submit(connection->ingest->writer, &connection->disconnect);
	else
		on_disconnected(&connection->disconnect.done);
}

static void demangle_some(uv_work_t *work)
{
	struct connection *connection = CONTAINER_OF(work, struct connection, demangling);
	connection->demangling_result = dictionary_demangle_some(&connection->dictionary);
}

static void on_demangled(uv_work_t *work, int status)
{
	(void)status;
	struct connection *connection = CONTAINER_OF(work, struct connection, demangling);
	connection->is_demangling = false;
	failure_from_code(&connection->failure, connection->demangling_result);
	connection_advance(connection);
}

static bool has_room(struct connection *connection)
{
	struct quota *quota = connection->quota;
	if (quota->queued_bytes < MAX_QUEUED_BYTES_PER_USER)
		return connection->queued_bytes < MAX_QUEUED_BYTES;
	quota->throttled = true;
	return false;
}

/* Returns whether it has taken every whole frame, and so needs more bytes. */
static bool take_frames(struct connection *connection)
{
	while (!connection->failure.code && !connection->held_job &&
	       dictionary_is_ready(&connection->dictionary) && has_room(connection)) {
		size_t max_bytes =
			connection->identity.source ? LIMIT_FRAME_BYTES : LIMIT_HELLO_BYTES;
		struct cursor payload;
		int rc = frame_reader_next(&connection->reader, max_bytes, &payload);
		if (rc == -EAGAIN)
			return true;
		if (rc < 0)
			failure_set(&connection->failure, rc, "a frame is longer than %zu bytes",
				    max_bytes);
		else
			messages_take(connection, payload);
	}
	return false;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
	(void)suggested;
	struct connection *connection = CONTAINER_OF(handle, struct connection, pipe);
	size_t bytes =
		MIN(frame_reader_missing(&connection->reader), MAX_READ_BYTES) ?: FIRST_READ_BYTES;
	uint8_t *room = frame_reader_space(&connection->reader, bytes);
	*space = uv_buf_init((char *)room, room ? (unsigned)bytes : 0);
}

static void on_read(uv_stream_t *stream, ssize_t bytes, const uv_buf_t *space)
{
	(void)space;
	struct connection *connection = CONTAINER_OF(stream, struct connection, pipe);
	if (bytes == UV_ENOBUFS)
		failure_from_code(&connection->failure, -ENOMEM);
	else if (bytes < 0)
		connection->at_end = true;
	else
		frame_reader_filled(&connection->reader, (size_t)bytes);
	connection_advance(connection);
}

static void set_reading(struct connection *connection, bool reading)
{
	if (reading && !connection->is_reading &&
	    uv_read_start(stream_of(connection), on_allocate, on_read) < 0)
		connection->at_end = true;
	else if (!reading)
		uv_read_stop(stream_of(connection));
	connection->is_reading = reading;
}

void connection_advance(struct connection *connection)
{
	if (connection->is_disconnecting || connection->is_demangling || connection->held_job)
		return;
	bool needs_bytes = take_frames(connection);
	if (needs_bytes && frame_reader_pending(&connection->reader) == 0)
		frame_reader_release(&connection->reader);
	count_held(connection);
	set_reading(connection, needs_bytes && !connection->at_end);
	if (connection->held_job)
		return;
	if (connection->failure.code || (needs_bytes && connection->at_end))
		begin_disconnect(connection);
	else if (!dictionary_is_ready(&connection->dictionary))
		connection->is_demangling =
			uv_queue_work(connection->ingest->loop, &connection->demangling,
				      demangle_some, on_demangled) == 0;
}

void connection_open(struct connection *connection, int fd)
{
	uv_pipe_init(connection->ingest->loop, &connection->pipe, 0);
	if (uv_pipe_open(&connection->pipe, fd) < 0) {
		close(fd);
		connection->at_end = true;
	}
	connection_advance(connection);
}

void connection_submit(struct connection *connection, struct writer_job *job)
{
	assert(!connection->is_disconnecting);
	connection->queued_bytes += job->bytes;
	connection->quota->queued_bytes += job->bytes;
	job->urgent |= connection->queued_bytes >= URGENT_BYTES;
	writer_submit(connection->ingest->writer, job);
}

/* Starts after the connection that has just had its turn, so that all get theirs. */
static void advance_connections_of_user(struct connection *last)
{
	struct quota *quota = last->quota;
	quota->throttled = false;
	struct connection *connection = last;
	do {
		connection = connection->next ? connection->next : quota->connections;
		connection_advance(connection);
	} while (connection != last);
}

void connection_job_done(struct connection *connection, size_t bytes)
{
	struct quota *quota = connection->quota;
	connection->queued_bytes -= bytes;
	quota->queued_bytes -= bytes;
	if (quota->throttled && quota->queued_bytes < MAX_QUEUED_BYTES_PER_USER / 2)
		advance_connections_of_user(connection);
	else if (!quota->throttled || connection->failure.code)
		connection_advance(connection);
}
