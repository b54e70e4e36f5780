/* Plays the daemon on a real socket, and checks all that the library sends. */
#include "tests/unit/client-lib/peer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/wire/limits.h"
#include "proto/wire/packing.h"
#include "proto/wire/sockets.h"
#include "tests/unit/unit.h"

/* Check's own assertions write to a pipe each time they pass. */
#define REQUIRE(condition) ((condition) ? (void)0 : (void)ck_abort_msg("failed: " #condition))

struct peer *peer_new(void)
{
	struct peer *peer = calloc(1, sizeof(*peer));
	ck_assert_ptr_nonnull(peer);
	snprintf(peer->dir, sizeof(peer->dir), "/tmp/kprof-test-XXXXXX");
	ck_assert_ptr_nonnull(mkdtemp(peer->dir));
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SOCKETS_INGEST_DIR, peer->dir);
	ck_assert_int_eq(mkdir(address.sun_path, 0700), 0);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SOCKETS_INGEST, peer->dir);
	peer->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	ck_assert_int_eq(bind(peer->listener, (struct sockaddr *)&address, sizeof(address)), 0);
	ck_assert_int_eq(listen(peer->listener, 8), 0);
	peer->fd = -1;
	return peer;
}

void peer_free(struct peer *peer)
{
	peer_hang_up(peer);
	close(peer->listener);
	char path[128];
	snprintf(path, sizeof(path), "%s/" SOCKETS_INGEST, peer->dir);
	for (int depth = 0; depth < 3; depth++) {
		ck_assert_int_eq(remove(path), 0);
		*strrchr(path, '/') = '\0';
	}
	free(peer);
}

void peer_hang_up(struct peer *peer)
{
	if (peer->fd >= 0)
		close(peer->fd);
	peer->fd = -1;
	frame_reader_release(&peer->reader);
	peer->greeted = false;
	peer->name_count = peer->shape_count = peer->text_bytes = 0;
}

static void define(struct peer *peer, const Kprof__Definitions *definitions)
{
	if (definitions->reset) {
		peer->name_count = peer->shape_count = peer->text_bytes = 0;
		peer->resets++;
	}
	for (size_t i = 0; i < definitions->n_names; i++) {
		const ProtobufCBinaryData *text = &definitions->names[i]->text;
		char digits[21] = {0};
		memcpy(digits, text->data, text->len < 20 ? text->len : 20);
		peer->text_bytes += text->len;
		REQUIRE(peer->name_count < LIMIT_DICTIONARY_NAMES);
		REQUIRE(peer->text_bytes <= LIMIT_DICTIONARY_BYTES);
		peer->name_values[peer->name_count++] = strtoull(digits, NULL, 10);
	}
	for (size_t i = 0; i < definitions->n_shapes; i++) {
		const Kprof__ShapeDefinition *shape = definitions->shapes[i];
		REQUIRE(shape->name < peer->name_count);
		REQUIRE(peer->shape_count < LIMIT_DICTIONARY_SHAPES);
		peer->shape_values[peer->shape_count++] =
			peer->name_values[shape->name] +
			(shape->shape ? shape->shape->registers : 0);
	}
}

static void take_batch(struct peer *peer, const Kprof__Batch *batch)
{
	struct records records;
	REQUIRE(packing_unpack(batch, &records) == 0);
	for (size_t row = 0; row < records.count; row++) {
		uint64_t shape = records_value(&records, COLUMN_SHAPE, row);
		REQUIRE(shape < peer->shape_count);
		REQUIRE(peer->shape_values[shape] ==
			records_value(&records, COLUMN_CORRELATION, row));
	}
	records_release(&records);

	peer->batches_read++;
	if (batch->number <= peer->last_batch)
		return;
	REQUIRE(batch->number == ++peer->last_batch && !peer->goodbye);
	peer->records += batch->count;
	for (size_t i = 0; i < batch->n_losses; i++)
		peer->losses[batch->losses[i]->cause] += batch->losses[i]->count;
	peer->flushes += batch->flush;
	peer->goodbye = batch->goodbye;
}

static void take_message(struct peer *peer, const Kprof__FromSource *message)
{
	REQUIRE(peer->greeted != (message->message_case == KPROF__FROM_SOURCE__MESSAGE_HELLO));
	peer->greeted = true;
	if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS)
		define(peer, message->definitions);
	if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH)
		take_batch(peer, message->batch);
	if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_ORDER_DONE) {
		peer->answered_order = message->order_done->id;
		peer->batch_before_answer = peer->last_batch;
	}
}

void peer_read(struct peer *peer)
{
	if (peer->fd < 0 && (peer->fd = accept(peer->listener, NULL, NULL)) < 0)
		return;
	struct cursor frame;
	int rc;
	while ((rc = frame_receive(peer->fd, &peer->reader, LIMIT_FRAME_BYTES, 0, &frame)) == 0) {
		Kprof__FromSource *message =
			kprof__from_source__unpack(NULL, frame.remaining, frame.data);
		REQUIRE(message);
		take_message(peer, message);
		kprof__from_source__free_unpacked(message, NULL);
	}
	if (rc != -ETIMEDOUT)
		peer_hang_up(peer);
}

void peer_send(const struct peer *peer, const Kprof__ToSource *message)
{
	ck_assert_int_eq(frame_send(peer->fd, &message->base, 10000), 0);
}
