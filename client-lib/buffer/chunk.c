#include "client-lib/buffer/chunk.h"

#include <stdlib.h>
#include <utlist.h>

#include "client-lib/process/shared.h"
#include "client-lib/process/source.h"

/* The background thread is woken early once this share of the cap waits for it. */
#define ROUSING_SHARE 64
/* Kept, since malloc would give their pages back and fault them in again. */
#define MAX_SPARES 16

static struct chunk *take_spare(void)
{
	shared_lock();
	struct chunk *chunk = shared.process.spare_chunks;
	struct source *source = chunk ? source_present() : NULL;
	if (source) {
		shared.process.spare_chunks = chunk->next;
		shared.process.spare_count--;
		source->chunks++;
		*chunk = (struct chunk){.source = source, .capacity = CHUNK_MAX_BYTES};
	}
	shared_unlock();
	return source ? chunk : NULL;
}

static void free_chunk(struct chunk *chunk)
{
	shared.process.held_bytes -= chunk->capacity;
	free(chunk);
}

static bool has_memory_to_spare(void)
{
	return shared.process.held_bytes < shared.settings.options.buffer_bytes / 2;
}

static void retire(struct chunk *chunk)
{
	chunk->source->chunks--;
	shared_lock();
	bool kept = chunk->capacity == CHUNK_MAX_BYTES && shared.process.spare_count < MAX_SPARES &&
		    has_memory_to_spare();
	if (kept) {
		LL_PREPEND(shared.process.spare_chunks, chunk);
		shared.process.spare_count++;
	}
	shared_unlock();
	if (!kept)
		free_chunk(chunk);
}

static void free_spares(void)
{
	shared_lock();
	struct chunk *spares = shared.process.spare_chunks;
	shared.process.spare_chunks = NULL;
	shared.process.spare_count = 0;
	shared_unlock();
	struct chunk *chunk, *next;
	LL_FOREACH_SAFE (spares, chunk, next)
		free_chunk(chunk);
}

struct chunk *chunk_new(size_t capacity)
{
	/* Both are asked first without the lock, so that threads do not queue up for a refusal. */
	struct chunk *spare =
		capacity == CHUNK_MAX_BYTES && shared.process.spare_count ? take_spare() : NULL;
	if (spare)
		return spare;
	if (shared.process.held_bytes + capacity > shared.settings.options.buffer_bytes)
		return NULL;
	/* A compiler may read all of a last entry that is cut short. */
	struct chunk *chunk = shared_allocate(sizeof(*chunk) + capacity + sizeof(struct record));
	if (!chunk)
		return NULL;

	shared_lock();
	struct source *source = source_present();
	bool granted = source && shared_reserve(capacity);
	if (granted)
		source->chunks++;
	shared_unlock();
	if (!granted) {
		free(chunk);
		return NULL;
	}
	*chunk = (struct chunk){.source = source, .capacity = capacity};
	return chunk;
}

void chunk_queue(struct chunk *chunk)
{
	DL_APPEND(shared.process.chunks, chunk);
	shared.process.queued_chunk_count++;
	shared.process.waiting_bytes += chunk->capacity;
	if (shared.process.waiting_bytes >= shared.settings.options.buffer_bytes / ROUSING_SHARE)
		shared_rouse();
}

static inline __attribute__((always_inline)) void read_values(const struct form *form,
							      const struct record *record,
							      bool on_host,
							      uint64_t values[COLUMN_COUNT])
{
	_Static_assert(COLUMN_COUNT == 11, "every column is set here");
	values[COLUMN_SHAPE] = form->number.value;
	values[COLUMN_START] = record->start_ns;
	values[COLUMN_DURATION] = record->duration_ns;
	values[COLUMN_CORRELATION] = record->correlation;
	values[COLUMN_DEVICE] = on_host ? VALUE_UNKNOWN : form->device;
	values[COLUMN_STREAM] = on_host ? VALUE_UNKNOWN : form->stream;
	values[COLUMN_BYTES] = on_host ? VALUE_UNKNOWN : record->bytes;
	values[COLUMN_GRAPH] = on_host ? VALUE_UNKNOWN : form->graph;
	values[COLUMN_THREAD] = on_host ? form->thread : VALUE_UNKNOWN;
	values[COLUMN_DEPTH] = on_host ? record->depth : VALUE_UNKNOWN;
	values[COLUMN_SELF] = on_host ? record->self_ns : VALUE_UNKNOWN;
}

/* Whatever the record needs: a number, a new batch or column, metrics, or to be counted as lost. */
static __attribute__((noinline)) void send_record(struct sender *sender, struct form *form,
						  const struct record *record)
{
	struct name *name = &form->name->name;
	bool on_host = kind_is_on_host(name->kind);
	uint64_t values[COLUMN_COUNT];
	read_values(form, record, on_host, values);
	size_t own_bytes = record_bytes(on_host);
	const struct kprof_metric *metrics = (const void *)((const uint8_t *)record + own_bytes);
	sender_add_measured(sender, name, on_host ? &shape_none : &form->shape, values, metrics,
			    (record->entry.bytes - own_bytes) / sizeof(*metrics));
}

/* The recorder has checked the times and the device. */
static inline __attribute__((always_inline)) bool append_record(struct records *open,
								const struct form *form,
								const struct record *record,
								bool on_host)
{
	uint64_t values[COLUMN_COUNT];
	read_values(form, record, on_host, values);
	return record->entry.bytes == record_bytes(on_host) && sender_append(open, values);
}

static void send_records(struct sender *sender, struct chunk *chunk)
{
	struct shortcut shortcut = sender_shortcut(sender);
	uint8_t *end = chunk->entries + chunk->length;
	for (uint8_t *next = chunk->entries; next < end;) {
		const struct entry *entry = (const struct entry *)next;
		__builtin_prefetch(end - next > PREFETCH_BYTES ? next + PREFETCH_BYTES : end);
		next += entry->bytes;
		if (!entry->form)
			continue;
		const struct record *record = (const struct record *)entry;
		struct form *form = (struct form *)(chunk->entries + entry->form);
		enum family family = form->family;
		if (form->number.edition != shortcut.edition)
			sender_number(sender, &form->name->name,
				      family == FAMILY_GPU ? &form->shape : &shape_none,
				      &form->number);
		if (form->number.edition == shortcut.edition &&
		    (family == FAMILY_GPU
			     ? append_record(&shortcut.open[FAMILY_GPU], form, record, false)
			     : append_record(&shortcut.open[family], form, record, true)))
			continue;
		send_record(sender, form, record);
		shortcut = sender_shortcut(sender);
	}
}

static void count_as_lost(const struct chunk *chunk)
{
	for (size_t offset = 0; offset < chunk->length;) {
		const struct entry *entry = (const struct entry *)(chunk->entries + offset);
		offset += entry->bytes;
		if (!entry->form)
			continue;
		uint64_t start_ns = ((const struct record *)entry)->start_ns;
		loss_counter_add(&chunk->source->lost,
				 (struct lost_records){KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL, 1,
						       start_ns, start_ns});
	}
}

static void deliver(struct chunk *chunk)
{
	struct sender *sender = source_sender(chunk->source);
	if (!sender) {
		count_as_lost(chunk);
		return;
	}
	send_records(sender, chunk);
	source_settle_bytes(chunk->source);
	/* The daemon can take the first batches while the later ones are made. */
	if (sender_progress(sender).writing)
		sender_poll(sender, 0);
}

void chunks_deliver(void)
{
	shared_lock();
	struct chunk *chunk = shared.process.chunks;
	shared.process.chunks = NULL;
	shared.process.waiting_bytes = 0;
	shared_unlock();

	while (chunk) {
		struct chunk *next = chunk->next;
		deliver(chunk);
		retire(chunk);
		chunk = next;
	}
	if (!has_memory_to_spare())
		free_spares();
}
