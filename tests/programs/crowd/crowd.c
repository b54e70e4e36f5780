/*
 * crowd DIR COUNT: that many short-lived sources, each with a connection, an id and one kernel of
 * its own. To a daemon they are as many processes, at a hundredth of the cost of starting those.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/frame.h"
#include "proto/packing.h"
#include "proto/sockets.h"

#define AT_ONCE 200
#define TIMEOUT_MS 100000

static void expect(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "crowd: cannot %s\n", what);
	exit(EXIT_FAILURE);
}

#define APPEND(out, kind, field, value)                                                           \
	expect(frame_append(out, &(Kprof__FromSource){.base = PROTOBUF_C_MESSAGE_INIT(            \
							      &kprof__from_source__descriptor),   \
						      .message_case =                             \
							      KPROF__FROM_SOURCE__MESSAGE_##kind, \
						      .field = (value)}                           \
					  .base) == 0,                                            \
	       "pack")

static void append_record(struct buffer *out)
{
	Kprof__NameDefinition name = KPROF__NAME_DEFINITION__INIT;
	name.text = (ProtobufCBinaryData){5, (uint8_t *)"brief"};
	Kprof__ShapeDefinition shape = KPROF__SHAPE_DEFINITION__INIT;
	Kprof__Definitions definitions = KPROF__DEFINITIONS__INIT;
	definitions.n_names = definitions.n_shapes = 1;
	definitions.names = (Kprof__NameDefinition *[]){&name};
	definitions.shapes = (Kprof__ShapeDefinition *[]){&shape};
	APPEND(out, DEFINITIONS, definitions, &definitions);

	uint64_t values[] = {0, clock_wall_ns(), 1};
	struct records records = {.count = 1, .columns = {&values[0], &values[1], &values[2]}};
	struct packed_columns packed = {0};
	Kprof__Batch batch = KPROF__BATCH__INIT;
	batch.number = 1;
	batch.has_goodbye = batch.goodbye = true;
	expect(packing_pack(&records, &packed, &batch) == 0, "pack");
	APPEND(out, BATCH, batch, &batch);
	packing_release(&packed);
}

static int begin_life(const char *dir)
{
	uint8_t id[SOURCE_ID_BYTES];
	expect(getrandom(id, sizeof(id), 0) == sizeof(id), "make an id");
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.source_id = (ProtobufCBinaryData){sizeof(id), id};
	struct buffer out = {0};
	APPEND(&out, HELLO, hello, &hello);
	append_record(&out);
	int fd = sockets_connect(dir, SOCKETS_INGEST, 0);
	expect(fd >= 0 && frame_send_bytes(fd, out.data, out.length, TIMEOUT_MS) == 0, "send");
	buffer_release(&out);
	return fd;
}

/* After the welcome and the acknowledgement. */
static void end_life(int fd)
{
	struct frame_reader reader = {0};
	struct cursor payload;
	for (int replies = 0; replies < 2; replies++)
		expect(frame_receive(fd, &reader, LIMIT_FRAME_BYTES, TIMEOUT_MS, &payload) == 0,
		       "receive");
	frame_reader_release(&reader);
	close(fd);
}

int main(int argc, char **argv)
{
	expect(argc == 3, "run without DIR and COUNT");
	int fds[AT_ONCE];
	size_t count = strtoul(argv[2], NULL, 10);
	for (size_t i = 0; i < count + AT_ONCE; i++) {
		if (i >= AT_ONCE)
			end_life(fds[i % AT_ONCE]);
		if (i < count)
			fds[i % AT_ONCE] = begin_life(argv[1]);
	}
	return EXIT_SUCCESS;
}
