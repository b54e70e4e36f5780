/*
 * later_kind DIR: sends what a later library would, with a kind that no daemon knows yet. It uses
 * the parts below sender.h, which takes only the kinds of this build.
 *
 * A line on stdin queues a batch with one record for each letter: k is a kernel, and x has the
 * later kind. Each record has the next duration, from 1 ns. "reset" resets the dictionaries, and
 * "wait" waits until all is stored. Each line is answered with "ok".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client-lib/sender/delivery.h"
#include "proto/wire/packing.h"

#define LATER_KIND ((Kprof__Kind)30)
#define MAX_LINE 128

static struct delivery delivery;
static struct dictionary dictionary;
static uint64_t last_batch;
static uint64_t last_duration_ns;

static void require(bool succeeded)
{
	if (succeeded)
		return;
	fprintf(stderr, "later_kind failed: %s\n", delivery.error);
	exit(EXIT_FAILURE);
}

static void queue_hello(void)
{
	uint8_t id[SOURCE_ID_BYTES] = {1};
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.source_id = (ProtobufCBinaryData){.data = id, .len = sizeof(id)};
	Kprof__FromSource message = KPROF__FROM_SOURCE__INIT;
	message.message_case = KPROF__FROM_SOURCE__MESSAGE_HELLO;
	message.hello = &hello;
	require(frame_queue_add(&delivery.queue, &message) == 0);
}

static void fill_records(const char *letters, struct records *records)
{
	uint64_t *shapes = records_column(records, COLUMN_SHAPE);
	uint64_t *starts_ns = records_column(records, COLUMN_START);
	uint64_t *durations_ns = records_column(records, COLUMN_DURATION);
	uint64_t *metric = NULL;
	require(shapes && starts_ns && durations_ns && records_metric(records, "m", &metric) == 0);
	for (size_t row = 0; letters[row]; row++) {
		struct name name = {.kind = letters[row] == 'k' ? KPROF__KIND__KIND_KERNEL
								: LATER_KIND,
				    .text = &letters[row],
				    .length = 1};
		int shape = dictionary_intern(&dictionary, &name, &shape_none);
		require(shape >= 0);
		shapes[row] = (uint64_t)shape;
		starts_ns[row] = clock_wall_ns();
		durations_ns[row] = ++last_duration_ns;
		memcpy(&metric[row], &(double){(double)last_duration_ns}, sizeof(*metric));
		records->count++;
	}
}

static void queue_batch(const char *letters)
{
	struct records records = {.capacity = MAX_LINE};
	fill_records(letters, &records);
	struct packed_columns packed = {0};
	Kprof__Batch batch = KPROF__BATCH__INIT;
	batch.number = ++last_batch;
	batch.has_flush = batch.flush = true;
	Kprof__FromSource message = KPROF__FROM_SOURCE__INIT;
	message.message_case = KPROF__FROM_SOURCE__MESSAGE_BATCH;
	message.batch = &batch;
	require(dictionary_send(&dictionary, &delivery.queue) == 0 &&
		packing_pack(&records, &packed, &batch) == 0 &&
		frame_queue_add(&delivery.queue, &message) == 0);
	packing_release(&packed);
	records_release(&records);
}

int main(int argc, char **argv)
{
	require(argc == 2);
	delivery.dir = strdup(argv[1]);
	queue_hello();
	for (char line[MAX_LINE]; fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = '\0';
		if (strcmp(line, "reset") == 0) {
			dictionary_reset(&dictionary);
		} else if (strcmp(line, "wait") == 0) {
			uint64_t deadline_ns = clock_steady_ns() + MINUTE_NS;
			while (delivery.queue.stored_batch < last_batch)
				require(delivery_poll(&delivery, 20) == 0 &&
					clock_steady_ns() < deadline_ns);
		} else {
			queue_batch(line);
		}
		require(puts("ok") >= 0 && fflush(stdout) == 0);
	}
	dictionary_reset(&dictionary);
	delivery_release(&delivery);
	return EXIT_SUCCESS;
}
