/* Reads the records of a chunk into the columns of a sender's open batches. */
#include "client-lib/buffer/chunk.h"

struct source *_Atomic chunk_present_source;

static inline __attribute__((always_inline)) void read_values(const struct record_template *common,
							      const struct record_entry *stored,
							      bool on_host,
							      uint64_t values[COLUMN_COUNT])
{
	/* The compiler drops the stores that are overwritten below. */
#pragma GCC unroll 32
	for (int column = 0; column < COLUMN_COUNT; column++)
		values[column] = VALUE_UNKNOWN;
	values[COLUMN_SHAPE] = common->number.value;
	values[COLUMN_START] = stored->start_ns;
	values[COLUMN_DURATION] = stored->duration_ns;
	values[COLUMN_CORRELATION] = stored->correlation;
	if (on_host) {
		values[COLUMN_THREAD] = common->thread;
		values[COLUMN_DEPTH] = stored->depth;
		values[COLUMN_SELF] = stored->self_ns;
	} else {
		values[COLUMN_DEVICE] = common->device;
		values[COLUMN_STREAM] = common->stream;
		values[COLUMN_BYTES] = stored->bytes;
		values[COLUMN_GRAPH] = common->graph;
		if (common->graph != VALUE_UNKNOWN)
			values[COLUMN_GRAPH_NODE] = stored->graph_node;
	}
}

/* This is the slow path, for a record that has metrics, needs a new batch or column, or is lost. */
static __attribute__((noinline)) void send_record(struct sender *sender,
						  struct record_template *common,
						  const struct record_entry *stored)
{
	struct name *name = &common->name->name;
	bool on_host = kind_is_on_host(name->kind);
	uint64_t values[COLUMN_COUNT];
	read_values(common, stored, on_host, values);
	size_t own_bytes = record_entry_bytes(on_host, &common->graph);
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
	return stored->entry.bytes == record_entry_bytes(on_host, &common->graph) &&
	       sender_append(open, values);
}

void chunk_send_records(struct chunk *chunk, struct sender *sender)
{
	struct sender_fast_path fast_path = sender_get_fast_path(sender);
	uint8_t *end = chunk->entries + chunk->length;
	for (uint8_t *next = chunk->entries; next < end;) {
		const struct entry *entry = (const struct entry *)next;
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

void chunk_count_as_lost(const struct chunk *chunk, struct loss_counter *counter)
{
	for (size_t offset = 0; offset < chunk->length;) {
		const struct entry *entry = (const struct entry *)(chunk->entries + offset);
		offset += entry->bytes;
		if (!entry->template_offset)
			continue;
		uint64_t start_ns = ((const struct record_entry *)entry)->start_ns;
		loss_counter_add(counter, (struct lost_records){KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL,
								1, start_ns, start_ns});
	}
}
