/*
 * Any bytes on the ingest socket are either refused with a reason, or give batches that the store
 * can take. They arrive in pieces, so that frames are split everywhere.
 */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/unpack.h"
#include "daemon/ingest/decode.h"
#include "daemon/ingest/hello.h"
#include "proto/util/text.h"
#include "proto/wire/frame.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/fuzz.h"

static void require_valid_text(const char *text)
{
	for (size_t left = text ? strlen(text) : 0; left;) {
		size_t bytes = text_character_bytes((const uint8_t *)text, left);
		REQUIRE(bytes > 0);
		text += bytes;
		left -= bytes;
	}
}

static int take_hello(Kprof__Hello *hello, struct failure *failure)
{
	static const struct peer peer = {.uid = 1000, .pid = 4812};
	static const struct cgroup_facts cgroup;
	struct identity identity = {0};
	int rc = hello_identify(hello, &peer, &cgroup, &identity, failure);
	if (rc < 0)
		return rc;
	const Kprof__Source *source = identity.source;
	REQUIRE(source->uid == peer.uid && (source->imported || source->pid == (uint32_t)peer.pid));
	require_valid_text(source->job);
	require_valid_text(source->host);
	require_valid_text(source->program);
	for (size_t i = 0; i < source->n_labels; i++) {
		require_valid_text(source->labels[i]->key);
		require_valid_text(source->labels[i]->value);
	}
	kprof__source__free_unpacked(identity.source, NULL);
	return 0;
}

static void check_as_block(const struct batch *batch)
{
	struct batch_joiner joiner = {0};
	REQUIRE(batch_joiner_add(&joiner, batch) == 0);
	struct block *block = &joiner.block;
	for (size_t i = 0; i < block->name_count; i++) {
		const struct defined_name *name =
			definitions_name(batch->definitions, (size_t)block->names[i].id);
		require_valid_text(name->text);
		require_valid_text(name->category);
		REQUIRE(kind_family(name->kind) == kind_family(batch->kind));
		block->names[i] = (struct block_name){(int64_t)i + 1, name->kind};
	}
	check_block(block);
	batch_joiner_release(&joiner);
}

static int take_batch(const struct dictionary *dictionary, Kprof__Batch *message,
		      struct failure *failure)
{
	struct batch batch;
	int rc = decode_batch(dictionary, message, &batch, failure);
	if (rc == 0) {
		REQUIRE(batch_unpack_records(&batch) == 0);
		REQUIRE(batch.records.count + batch.invalid == message->count);
		for (size_t i = 0; i < batch.records.metric_count; i++)
			require_valid_text(batch.records.metrics[i].name);
		if (batch.records.count)
			check_as_block(&batch);
	}
	batch_release(&batch);
	return rc;
}

static int take_frame(struct dictionary *dictionary, struct cursor payload)
{
	ProtobufCMessage *unpacked;
	size_t bytes;
	int rc = unpack_message(&kprof__from_source__descriptor, payload, &unpacked, &bytes);
	if (rc < 0)
		return rc;
	Kprof__FromSource *message = (Kprof__FromSource *)unpacked;
	struct failure failure = {0};
	if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_HELLO)
		rc = take_hello(message->hello, &failure);
	else if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS)
		rc = dictionary_define(dictionary, message->definitions, &failure);
	else if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH)
		rc = take_batch(dictionary, message->batch, &failure);
	/* A client would send the same again after ENOMEM, for ever. */
	REQUIRE(rc == 0 || (rc == failure.code && rc != -ENOMEM && *failure.message));
	protobuf_c_message_free_unpacked(unpacked, NULL);
	return rc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct frame_reader reader = {0};
	struct dictionary dictionary = {0};
	int rc = -EAGAIN;
	for (size_t at = 0, piece = 1 + size % 7; at < size && rc == -EAGAIN; piece *= 2) {
		size_t bytes = MIN(piece, size - at);
		uint8_t *space = frame_reader_space(&reader, bytes);
		REQUIRE(space);
		memcpy(space, data + at, bytes);
		frame_reader_filled(&reader, bytes);
		at += bytes;

		struct cursor payload;
		while ((rc = frame_reader_next(&reader, LIMIT_FRAME_BYTES, &payload)) == 0)
			if (take_frame(&dictionary, payload) < 0)
				break;
	}
	dictionary_release(&dictionary);
	frame_reader_release(&reader);
	return 0;
}
