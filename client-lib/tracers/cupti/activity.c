/* Reads the activity records in a buffer from CUPTI, and records them as kprof's. */
#include "client-lib/tracers/cupti/activity.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "client-lib/buffer/chunk_writer.h"
#include "client-lib/capture/capture.h"
#include "client-lib/process/recorder.h"
#include "client-lib/process/switches.h"
#include "client-lib/sender/notes.h"
#include "client-lib/tracers/cupti/driver/devices.h"
#include "proto/model/records.h"
#include "proto/model/transfer_names.h"
#include "proto/wire/message_copy.h"

/* So that the whole list fits one frame. */
#define UNFINISHED_NAME_BYTES (16U << 10)

/* Later releases only append to these layouts, so reading the oldest serves 12 and 13 alike. */
typedef CUpti_ActivityKernel9 kernel_record;
_Static_assert(sizeof(kernel_record) <= 208, "no more than the smallest kernel record is read");
_Static_assert((int)CUPTI_ACTIVITY_MEMCPY_KIND_PTOP == (int)DIRECTION_PEER_TO_PEER &&
		       (int)CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC == (int)MEMORY_MANAGED_STATIC,
	       "the names of copies are listed in CUPTI's order");

#define LAUNCH_CALL(name)                             \
	{                                             \
		CUPTI_DRIVER_TRACE_CBID_##name, #name \
	}

const struct launch_call activity_launch_calls[] = {
	LAUNCH_CALL(cuLaunchKernel),
	LAUNCH_CALL(cuLaunchKernel_ptsz),
	LAUNCH_CALL(cuLaunchKernelEx),
	LAUNCH_CALL(cuLaunchKernelEx_ptsz),
	LAUNCH_CALL(cuLaunchCooperativeKernel),
	LAUNCH_CALL(cuLaunchCooperativeKernel_ptsz),
	LAUNCH_CALL(cuGraphLaunch),
	LAUNCH_CALL(cuGraphLaunch_ptsz),
	{0},
};

/* Where one buffer's records go. */
struct reader {
	const struct library *library;
	struct recorder *recorder;
	struct activity_buffer *read;
	uint32_t noted_device;
};

static pthread_mutex_t listing_lock = PTHREAD_MUTEX_INITIALIZER;
static Kprof__OrderDone *listing;

void activity_list_unfinished(Kprof__OrderDone *done)
{
	pthread_mutex_lock(&listing_lock);
	listing = done;
	pthread_mutex_unlock(&listing_lock);
}

static void append_unfinished(Kprof__OrderDone *done, const char *name,
			      const struct record_values *values)
{
	if (!done->unfinished)
		done->unfinished = calloc(LIMIT_UNFINISHED, sizeof(*done->unfinished));
	if (!done->unfinished || done->n_unfinished == LIMIT_UNFINISHED)
		return;
	Kprof__Unfinished unfinished = KPROF__UNFINISHED__INIT;
	unfinished.name.data = (uint8_t *)name;
	unfinished.name.len = strnlen(name, UNFINISHED_NAME_BYTES);
	unfinished.has_start_ns = values->start_ns != 0;
	unfinished.start_ns = values->start_ns;
	unfinished.has_device = unfinished.has_stream = true;
	unfinished.device = values->device;
	unfinished.stream = values->stream;
	Kprof__Unfinished *copy = message_copy(&unfinished.base);
	if (copy)
		done->unfinished[done->n_unfinished++] = copy;
}

static __attribute__((noinline)) void list_unfinished(const struct record *record)
{
	pthread_mutex_lock(&listing_lock);
	if (listing)
		append_unfinished(listing, record->name, &record->values);
	pthread_mutex_unlock(&listing_lock);
}

static inline void add(struct reader *reader, struct record *record)
{
	struct activity_buffer *read = reader->read;
	struct record_values *values = &record->values;
	bool timed = values->start_ns || values->end_ns;
	read->has_timed |= timed;
	read->untimed_at_end = timed ? 0 : read->untimed_at_end + 1;
	timebase_convert(&read->timebase, &values->start_ns, &values->end_ns);
	if (values->start_ns >= read->unwanted_from_ns &&
	    values->start_ns < read->unwanted_until_ns)
		return;
	if (values->device != reader->noted_device)
		devices_note_use(reader->noted_device = values->device);
	if (read->profiled)
		capture_add(record);
	/* The kinds can stay on in a pause, for a profiler or until CUPTI is known to be ours. */
	if (switches_is_sending(values->start_ns))
		recorder_add(reader->recorder, record);
	if (!values->end_ns)
		list_unfinished(record);
}

/* CUPTI counts ids from 1. It makes correlation ids only while an API kind is enabled. */
static inline uint64_t known_id(uint64_t id)
{
	return id ? id : VALUE_UNKNOWN;
}

/* The fields that kernels, copies and memsets share by name. */
#define SET_COMMON_FIELDS(values, activity)                                  \
	do {                                                                 \
		(values)->start_ns = (activity)->start;                      \
		(values)->end_ns = (activity)->end;                          \
		(values)->device = (activity)->deviceId;                     \
		(values)->stream = (activity)->streamId;                     \
		(values)->correlation = known_id((activity)->correlationId); \
		(values)->graph = known_id((activity)->graphId);             \
		(values)->graph_node = known_id((activity)->graphNodeId);    \
	} while (0)

static inline __attribute__((always_inline)) void read_kernel(const kernel_record *kernel,
							      struct record *record)
{
	uint32_t static_bytes = (uint32_t)kernel->staticSharedMemory;
	record_begin(record, KPROF__KIND__KIND_KERNEL,
		     kernel->name && *kernel->name ? kernel->name : "(unnamed)");
	struct record_values *values = &record->values;
	SET_COMMON_FIELDS(values, kernel);
	values->bytes = VALUE_UNKNOWN;
	values->shape = (struct shape){
		.grid = {kernel->gridX, kernel->gridY, kernel->gridZ},
		.block = {kernel->blockX, kernel->blockY, kernel->blockZ},
		.registers = kernel->registersPerThread,
		.shared_bytes = static_bytes + (uint32_t)kernel->dynamicSharedMemory,
		.static_shared_bytes = static_bytes,
	};
}

static void add_kernel(struct reader *reader, const kernel_record *kernel)
{
	struct record record;
	read_kernel(kernel, &record);
	add(reader, &record);
}

/*
 * Adds a kernel whose name and shape the chunk has already. Returns false if it has not. This saves
 * a seventh of the time that the kernel takes through add_record, and writes the same entry.
 */
static inline bool add_cached_kernel(const struct reader *reader, struct chunk_writer *writer,
				     const kernel_record *kernel)
{
	if (kernel->deviceId != reader->noted_device)
		return false;
	struct record record;
	read_kernel(kernel, &record);
	timebase_convert(&reader->read->timebase, &record.values.start_ns, &record.values.end_ns);
	if (!switches_is_sending(record.values.start_ns) ||
	    !chunk_writer_add_cached(writer, &record))
		return false;
	reader->read->has_timed = true;
	reader->read->untimed_at_end = 0;
	return true;
}

#define ADD_TRANSFER(reader, kind, name, activity)           \
	do {                                                 \
		struct record record;                        \
		record_begin(&record, kind, name);           \
		SET_COMMON_FIELDS(&record.values, activity); \
		record.values.bytes = (activity)->bytes;     \
		record.values.shape = shape_none;            \
		add(reader, &record);                        \
	} while (0)
#define COPY_NAME(copy) transfer_copy_name((copy)->copyKind, (copy)->srcKind, (copy)->dstKind)

static void add_launch(const struct reader *reader, const CUpti_ActivityAPI *activity)
{
	const struct launch_call *call = activity_launch_calls;
	while (call->name && call->id != activity->cbid)
		call++;
	if (!call->name)
		return;
	struct record record =
		record_of_launch(call->name, activity->start, activity->end, activity->threadId,
				 known_id(activity->correlationId));
	timebase_convert(&reader->read->timebase, &record.values.start_ns, &record.values.end_ns);
	if (switches_is_sending(record.values.start_ns))
		recorder_add(reader->recorder, &record);
}

static __attribute__((noinline)) void add_record(struct reader *reader,
						 const CUpti_Activity *activity)
{
	if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
		add_kernel(reader, (const kernel_record *)activity);
	} else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
		const CUpti_ActivityMemcpy5 *copy = (const void *)activity;
		ADD_TRANSFER(reader, KPROF__KIND__KIND_MEMCPY, COPY_NAME(copy), copy);
	} else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
		const CUpti_ActivityMemcpyPtoP4 *copy = (const void *)activity;
		ADD_TRANSFER(reader, KPROF__KIND__KIND_MEMCPY, COPY_NAME(copy), copy);
	} else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
		const CUpti_ActivityMemset4 *set = (const void *)activity;
		ADD_TRANSFER(reader, KPROF__KIND__KIND_MEMSET,
			     transfer_memset_name(set->memoryKind), set);
	} else if (activity->kind == CUPTI_ACTIVITY_KIND_DRIVER) {
		add_launch(reader, (const CUpti_ActivityAPI *)activity);
	} else if (activity->kind == CUPTI_ACTIVITY_KIND_DEVICE) {
		const CUpti_ActivityDevice4 *device = (const void *)activity;
		devices_note_record(device);
		if (reader->library->version >= LIBRARY_VERSION_13)
			free((char *)device->name);
	}
}

int activity_read(const struct library *library, uint8_t *buffer, size_t valid_bytes,
		  struct activity_buffer *read)
{
	struct reader reader = {library, recorder_enter(), read, UINT32_MAX};
	struct chunk_writer *writer = read->profiled || read->unwanted_until_ns
					      ? NULL
					      : recorder_chunk_writer(reader.recorder);
	CUpti_Activity *activity = NULL;
	CUptiResult result;
	while ((result = library->cuptiActivityGetNextRecord(buffer, valid_bytes, &activity)) ==
	       CUPTI_SUCCESS)
		if (!writer || activity->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ||
		    !add_cached_kernel(&reader, writer, (const kernel_record *)activity))
			add_record(&reader, activity);
	recorder_leave(reader.recorder);
	return result == CUPTI_ERROR_MAX_LIMIT_REACHED ? 0 : -EPROTO;
}
