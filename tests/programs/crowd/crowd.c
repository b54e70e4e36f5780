/*
 * crowd DIR COUNT: that many short-lived processes, each with a connection, an id and one kernel of
 * its own. They share this one's memory and descriptors, which makes them cheap to start.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "proto/wire/frame.h"
#include "proto/wire/packing.h"
#include "proto/wire/sockets.h"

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

struct life {
	const char *dir;
	pid_t pid;
	int fd;
};

static int live(void *argument)
{
	struct life *life = argument;
	uint8_t id[SOURCE_ID_BYTES];
	expect(getrandom(id, sizeof(id), 0) == sizeof(id), "make an id");
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.source_id = (ProtobufCBinaryData){sizeof(id), id};
	struct buffer out = {0};
	APPEND(&out, HELLO, hello, &hello);
	append_record(&out);
	int fd = life->fd = sockets_connect(life->dir, SOCKETS_INGEST, 0);
	expect(fd >= 0 && frame_send_bytes(fd, out.data, out.length, TIMEOUT_MS) == 0, "send");
	buffer_release(&out);
	return EXIT_SUCCESS;
}

static void begin_life(struct life *life, const char *dir)
{
	static _Alignas(16) char stack[1 << 18];
	life->dir = dir;
	life->pid = clone(live, stack + sizeof(stack),
			  CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, life);
	expect(life->pid > 0, "start a process");
}

/* After the welcome and the acknowledgement. */
static void end_life(const struct life *life)
{
	struct frame_reader reader = {0};
	struct cursor payload;
	for (int replies = 0; replies < 2; replies++)
		expect(frame_receive(life->fd, &reader, LIMIT_FRAME_BYTES, TIMEOUT_MS, &payload) ==
			       0,
		       "receive");
	frame_reader_release(&reader);
	close(life->fd);
	int status;
	expect(waitpid(life->pid, &status, 0) == life->pid && status == 0, "end a process");
}

int main(int argc, char **argv)
{
	expect(argc == 3, "run without DIR and COUNT");
	struct life lives[AT_ONCE];
	size_t count = strtoul(argv[2], NULL, 10);
	for (size_t i = 0; i < count + AT_ONCE; i++) {
		if (i >= AT_ONCE)
			end_life(&lives[i % AT_ONCE]);
		if (i < count)
			begin_life(&lives[i % AT_ONCE], argv[1]);
	}
	return EXIT_SUCCESS;
}
