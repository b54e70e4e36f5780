#include "client-lib/buffer/chunk.h"

#include <stdlib.h>
#include <utlist.h>

#include "client-lib/process/shared.h"
#include "client-lib/process/source.h"

/* The sender thread is woken early once this share of the cap waits for it. */
#define WAKE_DIVISOR 64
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
	struct chunk *chunk =
		shared_allocate(sizeof(*chunk) + capacity + sizeof(struct record_entry));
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
	if (shared.process.waiting_bytes >= shared.settings.options.buffer_bytes / WAKE_DIVISOR)
		shared_wake();
}

static inline __attribute__((always_inline)) void read_values(const struct record_template *common,
							      const struct record_entry *stored,
							      bool on_host,
							      uint64_t values[COLUMN_COUNT])
{
	_Static_assert(COLUMN_COUNT == 11, "every column is set here");
	values[COLUMN_SHAPE] = common->number.value;
	values[COLUMN_START] = stored->start_ns;
	values[COLUMN_DURATION] = stored->duration_ns;
	values[COLUMN_CORRELATION] = stored->correlation;
	values[COLUMN_DEVICE] = on_host ? VALUE_UNKNOWN : common->device;
	values[COLUMN_STREAM] = on_host ? VALUE_UNKNOWN : common->stream;
	values[COLUMN_BYTES] = on_host ? VALUE_UNKNOWN : stored->bytes;
	values[COLUMN_GRAPH] = on_host ? VALUE_UNKNOWN : common->graph;
	values[COLUMN_THREAD] = on_host ? common->thread : VALUE_UNKNOWN;
	values[COLUMN_DEPTH] = on_host ? stored->depth : VALUE_UNKNOWN;
	values[COLUMN_SELF] = on_host ? stored->self_ns : VALUE_UNKNOWN;
}

/* Whatever the record needs: a number, a new batch or column, metrics, or to be counted as lost. */
static __attribute__((noinline)) void send_record(struct sender *sender,
						  struct record_template *common,
						  const struct record_entry *stored)
{
	struct name *name = &common->name->name;
	bool on_host = kind_is_on_host(name->kind);
	uint64_t values[COLUMN_COUNT];
	read_values(common, stored, on_host, values);
	size_t own_bytes = record_entry_bytes(on_host);
	const struct kprof_metric *metrics = (const void *)((const uint8_t *)stored + own_bytes);
	sender_add_measured(sender, name, on_host ? &shape_none : &common->shape, values, metrics,
			    (stored->entry.bytes - own_bytes) / sizeof(*metrics));
}

/* The recorder has checked the times and the device. */
static inline __attribute__((always_inline)) bool
append_record(struct records *open, const struct record_template *common,
	      const struct record_entry *stored, bool on_host)
{
	uint64_t values[COLUMN_COUNT];
	read_values(common, stored, on_host, values);
	return stored->entry.bytes == record_entry_bytes(on_host) && sender_append(open, values);
}

static void send_records(struct sender *sender, struct chunk *chunk)
{
	struct sender_fast_path fast_path = sender_get_fast_path(sender);
	uint8_t *end = chunk->entries + chunk->length;
	for (uint8_t *next = chunk->entries; next < end;) {
		const struct entry *entry = (const struct entry *)next;
		__builtin_prefetch(end - next > PREFETCH_BYTES ? next + PREFETCH_BYTES : end);
		next += entry->bytes;
		if (!entry->template_offset)
			continue;
		const struct record_entry *stored = (const struct record_entry *)entry;
		struct record_template *common =
			(struct record_template *)(chunk->entries + entry->template_offset);
		enum family family = common->family;
		if (common->number.generation != fast_path.generation)
			sender_number(sender, &common->name->name,
				      family == FAMILY_GPU ? &common->shape : &shape_none,
				      &common->number);
		if (common->number.generation == fast_path.generation &&
		    (family == FAMILY_GPU
			     ? append_record(&fast_path.open[FAMILY_GPU], common, stored, false)
			     : append_record(&fast_path.open[family], common, stored, true)))
			continue;
		send_record(sender, common, stored);
		fast_path = sender_get_fast_path(sender);
	}
}

static void count_as_lost(const struct chunk *chunk)
{
	for (size_t offset = 0; offset < chunk->length;) {
		const struct entry *entry = (const struct entry *)(chunk->entries + offset);
		offset += entry->bytes;
		if (!entry->template_offset)
			continue;
		uint64_t start_ns = ((const struct record_entry *)entry)->start_ns;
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
	source_update_budget(chunk->source);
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
