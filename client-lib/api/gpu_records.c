/* The public calls that record kernels, copies, memsets and launches. */
#include <errno.h>
#include <stdatomic.h>

#include "client-lib/base/sized.h"
#include "client-lib/base/wall_offset.h"
#include "client-lib/capture/capture.h"
#include "client-lib/capture/dispatch.h"
#include "client-lib/include/kprof.h"
#include "client-lib/tracers/host/frame_stack.h"
#include "client-lib/tracers/host/frames.h"
#include "proto/model/transfer_names.h"

_Static_assert((int)KPROF_MEMORY_MANAGED == (int)MEMORY_MANAGED, "the two lists agree");

static uint64_t value_if(uint64_t value, bool zero_is_known)
{
	return value || zero_is_known ? value : VALUE_UNKNOWN;
}

static void copy_dimensions(uint32_t to[3], const uint32_t from[3])
{
	for (int axis = 0; axis < 3; axis++) {
		if (!from[0])
			to[axis] = SHAPE_UNKNOWN;
		else
			to[axis] = from[axis] ? from[axis] : 1;
	}
}

static void describe_shape(const struct kprof_kernel *kernel, struct shape *shape)
{
	copy_dimensions(shape->grid, kernel->grid);
	copy_dimensions(shape->block, kernel->block);
	shape->registers = kernel->registers ? kernel->registers : SHAPE_UNKNOWN;
	uint64_t bytes = (uint64_t)kernel->static_shared_bytes + kernel->dynamic_shared_bytes;
	bool known = (bytes || kernel->known & KPROF_KNOWN_SHARED_BYTES) && bytes < SHAPE_UNKNOWN;
	shape->shared_bytes = known ? (uint32_t)bytes : SHAPE_UNKNOWN;
	shape->static_shared_bytes = known ? kernel->static_shared_bytes : SHAPE_UNKNOWN;
}

static unsigned audiences(void)
{
	return dispatch_audiences(switches_is_recording(FAMILY_GPU), capture_is_open());
}

static int describe_kernel(const struct kprof_kernel *kernel, struct record *record)
{
	struct kprof_kernel spare;
	kernel = sized_read(kernel, &spare, sizeof(spare));
	if (!kernel || !kernel->name || !*kernel->name)
		return -EINVAL;
	record_begin(record, KPROF__KIND__KIND_KERNEL, kernel->name);
	record->metrics = kernel->metrics;
	record->metric_count = kernel->metric_count;
	struct record_values *values = &record->values;
	values->start_ns = kernel->start_ns;
	values->end_ns = kernel->end_ns;
	values->stream = value_if(kernel->stream, kernel->known & KPROF_KNOWN_STREAM);
	values->correlation = value_if(kernel->correlation, false);
	values->graph = value_if(kernel->graph, false);
	values->graph_node = VALUE_UNKNOWN;
	values->bytes = VALUE_UNKNOWN;
	values->device = kernel->device;
	describe_shape(kernel, &values->shape);
	return 0;
}

int kprof_kernel_record(const struct kprof_kernel *kernel)
{
	struct record record;
	int rc = describe_kernel(kernel, &record);
	return rc < 0 ? rc : dispatch_with_given_metrics(&record, audiences());
}

int kprof_launch_record(const char *name, uint64_t correlation)
{
	if (!name || !*name || !correlation)
		return -EINVAL;
	if (!switches_is_recording(FAMILY_LAUNCH))
		return 0;
	uint64_t now_ns = wall_offset_now_ns();
	struct record record =
		record_of_launch(name, now_ns, now_ns, frame_stack_thread(), correlation);
	return dispatch_record(&record, AUDIENCE_STREAM);
}

/* Its address is the owner of the frames that kprof_kernel_begin opens. */
static const char timed_kernels;

int kprof_kernel_begin(const struct kprof_kernel *kernel)
{
	/* These ids lie above CUPTI's, which have 32 bits. */
	static atomic_uint_fast64_t next_correlation = UINT64_C(1) << 62;
	struct record record = {0};
	int rc = describe_kernel(kernel, &record);
	if (rc == 0 && switches_is_recording(FAMILY_LAUNCH)) {
		if (record.values.correlation == VALUE_UNKNOWN)
			record.values.correlation = next_correlation++;
		kprof_launch_record("kprof_kernel_begin", record.values.correlation);
	}
	int begun = frames_begin_kernel(&timed_kernels, &record, rc == 0 ? audiences() : 0);
	return rc == 0 ? begun : rc;
}

int kprof_kernel_end(void)
{
	int depth = frames_end(frame_stack_find(), &timed_kernels);
	return depth < 0 ? depth : 0;
}

static const char *transfer_name(Kprof__Kind kind, const struct kprof_transfer *transfer)
{
	if (transfer->name && *transfer->name)
		return transfer->name;
	if (kind == KPROF__KIND__KIND_MEMSET)
		return transfer_memset_name(transfer->to);
	return transfer_copy_name(transfer_direction(transfer->from, transfer->to), transfer->from,
				  transfer->to);
}

static int record_transfer(Kprof__Kind kind, const struct kprof_transfer *transfer)
{
	struct kprof_transfer spare;
	transfer = sized_read(transfer, &spare, sizeof(spare));
	if (!transfer)
		return -EINVAL;
	struct record_values values = {
		.start_ns = transfer->start_ns,
		.end_ns = transfer->end_ns,
		.stream = value_if(transfer->stream, transfer->known & KPROF_KNOWN_STREAM),
		.correlation = value_if(transfer->correlation, false),
		.graph = value_if(transfer->graph, false),
		.graph_node = VALUE_UNKNOWN,
		.bytes = value_if(transfer->bytes, transfer->known & KPROF_KNOWN_BYTES),
		.device = transfer->device,
		.shape = shape_none,
	};
	struct record record = {
		.kind = kind, .name = transfer_name(kind, transfer), .values = values};
	return dispatch_record(&record, audiences());
}

int kprof_copy_record(const struct kprof_transfer *copy)
{
	return record_transfer(KPROF__KIND__KIND_MEMCPY, copy);
}

int kprof_fill_record(const struct kprof_transfer *fill)
{
	return record_transfer(KPROF__KIND__KIND_MEMSET, fill);
}
