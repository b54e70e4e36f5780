/*
 * Finds the index of each GPU that a program describes, also if the driver was loaded late.
 *
 * A program describes a GPU only once. If its UUID is not in the list, the batch waits while a
 * worker thread reads the list again. If it is still missing then, the connection keeps a copy of
 * the device, and adds it to a later batch once the list has it.
 */
#include <strings.h>
#include <utlist.h>

#include "daemon/ingest/connection.h"
#include "proto/util/clock.h"
#include "proto/wire/message_copy.h"

/* The list is read this often while a connected program has a GPU that it lacks. */
#define REREAD_NS (2 * SECOND_NS)
/* Reading blocks while the driver hangs, and that is when the records are wanted most. */
#define LONGEST_HOLD_MS 1000
/* A real description is far shorter. This bounds the memory of the copies. */
#define LARGEST_COPY_BYTES 1024

void gpu_index_init(struct ingest *ingest)
{
	gpus_read(GPUS_DRIVER_DIR, &ingest->gpus);
	uv_timer_init(ingest->loop, &ingest->gpu_timer);
}

/* Returns false if the list lacks the device, and a later one might have it. */
static bool set_index(const struct connection *connection, Kprof__Device *device)
{
	bool imported = connection->identity.source->imported;
	int index = (int)device->ordinal;
	if (device->uuid && !imported)
		index = gpus_find(&connection->ingest->gpus, device->uuid);
	if (index >= 0 && (!imported || !device->has_index)) {
		device->has_index = true;
		device->index = (uint32_t)index;
	}
	/* The driver's list has no MIG instances. */
	return index >= 0 || !device->uuid || imported || strncasecmp(device->uuid, "MIG-", 4) == 0;
}

static bool has_ordinal(const Kprof__Batch *batch, uint32_t ordinal)
{
	for (size_t i = 0; i < batch->n_devices; i++)
		if (batch->devices[i]->ordinal == ordinal)
			return true;
	return false;
}

/* On success the batch owns the device. */
static bool append_device(Kprof__Batch *batch, Kprof__Device *device)
{
	Kprof__Device **devices =
		reallocarray(batch->devices, batch->n_devices + 1, sizeof(Kprof__Device *));
	if (!devices)
		return false;
	batch->devices = devices;
	devices[batch->n_devices++] = device;
	return true;
}

static void submit(struct connection *connection, struct writer_job *job, Kprof__Batch *batch)
{
	size_t kept = 0;
	for (size_t i = 0; i < connection->unindexed_count; i++) {
		Kprof__Device *device = connection->unindexed[i];
		if (has_ordinal(batch, device->ordinal))
			kprof__device__free_unpacked(device, NULL);
		else if (!set_index(connection, device) || !append_device(batch, device))
			connection->unindexed[kept++] = device;
	}
	for (size_t i = 0; i < batch->n_devices; i++) {
		if (set_index(connection, batch->devices[i]) || kept == GPUS_MAX ||
		    kprof__device__get_packed_size(batch->devices[i]) > LARGEST_COPY_BYTES)
			continue;
		connection->unindexed[kept] = message_copy(&batch->devices[i]->base);
		kept += connection->unindexed[kept] != NULL;
	}
	connection->unindexed_count = kept;
	connection_submit(connection, job);
}

static void read_again(struct ingest *ingest);

/* Lets the batches go on that were held back before `until_ns`. */
static void end_holds(struct ingest *ingest, uint64_t until_ns)
{
	struct connection *waiters = ingest->gpu_waiters;
	ingest->gpu_waiters = NULL;
	uv_timer_stop(&ingest->gpu_timer);
	while (waiters) {
		struct connection *connection = waiters;
		waiters = connection->next_gpu_waiter;
		if (connection->held_ns > until_ns) {
			LL_PREPEND2(ingest->gpu_waiters, connection, next_gpu_waiter);
			continue;
		}
		submit(connection, connection->held_job, connection->held_batch);
		connection->held_job = NULL;
		connection_advance(connection);
	}
	if (ingest->gpu_waiters)
		read_again(ingest);
}

static void on_timeout(uv_timer_t *timer)
{
	end_holds(CONTAINER_OF(timer, struct ingest, gpu_timer), UINT64_MAX);
}

static void read_gpus(uv_work_t *work)
{
	gpus_read(GPUS_DRIVER_DIR, &CONTAINER_OF(work, struct ingest, gpu_reading)->new_gpus);
}

static void take_gpus(uv_work_t *work, int status)
{
	(void)status;
	struct ingest *ingest = CONTAINER_OF(work, struct ingest, gpu_reading);
	ingest->gpus = ingest->new_gpus;
	ingest->reading_gpus = false;
	end_holds(ingest, ingest->gpus_read_ns);
}

static void read_again(struct ingest *ingest)
{
	if (ingest->gpu_waiters && !uv_is_active((uv_handle_t *)&ingest->gpu_timer))
		uv_timer_start(&ingest->gpu_timer, on_timeout, LONGEST_HOLD_MS, 0);
	if (ingest->reading_gpus)
		return;
	ingest->gpus_read_ns = clock_steady_ns();
	ingest->reading_gpus =
		uv_queue_work(ingest->loop, &ingest->gpu_reading, read_gpus, take_gpus) == 0;
}

void gpu_index_submit(struct connection *connection, struct writer_job *job, Kprof__Batch *batch)
{
	struct ingest *ingest = connection->ingest;
	uint64_t now_ns = clock_steady_ns();
	bool due = now_ns - ingest->gpus_read_ns > REREAD_NS;
	bool hold =
		connection->unindexed_count && (batch->goodbye || (due && !ingest->reading_gpus));
	for (size_t i = 0; i < batch->n_devices; i++)
		hold |= !set_index(connection, batch->devices[i]);
	if (!hold) {
		submit(connection, job, batch);
		return;
	}
	connection->held_job = job;
	connection->held_batch = batch;
	connection->held_ns = now_ns;
	LL_PREPEND2(ingest->gpu_waiters, connection, next_gpu_waiter);
	read_again(ingest);
}

void gpu_index_release(struct connection *connection)
{
	for (size_t i = 0; i < connection->unindexed_count; i++)
		kprof__device__free_unpacked(connection->unindexed[i], NULL);
}
