/* Writes activity records in the layout of the stand-in CUPTI's release. */
#include "tests/standin/cupti/records.h"

#include "tests/standin/cupti/release.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#define TIMES_OFFSET offsetof(CUpti_ActivityKernel9, start)
static_assert(offsetof(CUpti_ActivityMemcpy5, start) == TIMES_OFFSET, "one place for times");
static_assert(offsetof(CUpti_ActivityMemcpyPtoP4, start) == TIMES_OFFSET, "one place for times");
static_assert(offsetof(CUpti_ActivityMemset4, start) == TIMES_OFFSET, "one place for times");

/* A node's id is unique in the process and has 64 bits. Here its upper half is the graph's id. */
static uint64_t graph_node_id(const struct work *work)
{
	return work->graph ? (uint64_t)work->graph << 32 | work->node : 0;
}

/* The fields that kernels, copies and memsets share by name. */
#define SHARED_FIELDS(work)                                                                \
	.kind = (work)->kind, .deviceId = (work)->device, .contextId = (work)->device + 1, \
	.streamId = (work)->stream, .correlationId = (work)->correlation,                  \
	.graphId = (work)->graph, .graphNodeId = graph_node_id(work)
#define COPY_FIELDS(work)                                                           \
	SHARED_FIELDS(work), .copyKind = (work)->copy_kind, .bytes = (work)->bytes, \
			     .srcKind = (work)->source_memory, .dstKind = (work)->target_memory

size_t record_bytes(CUpti_ActivityKind kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		return release.kernel_bytes;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return release.copy_bytes;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return sizeof(CUpti_ActivityMemcpyPtoP4);
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return sizeof(CUpti_ActivityMemset4);
	case CUPTI_ACTIVITY_KIND_DRIVER:
	case CUPTI_ACTIVITY_KIND_RUNTIME:
		return sizeof(CUpti_ActivityAPI);
	case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
		return sizeof(CUpti_ActivityExternalCorrelation);
	case CUPTI_ACTIVITY_KIND_DEVICE:
		return sizeof(CUpti_ActivityDevice5);
	default:
		return 0;
	}
}

bool record_is_call(CUpti_ActivityKind kind)
{
	return kind == CUPTI_ACTIVITY_KIND_DRIVER || kind == CUPTI_ACTIVITY_KIND_RUNTIME;
}

void record_set_times(void *record, uint64_t start_ns, uint64_t end_ns)
{
	const uint64_t times[] = {start_ns, end_ns};
	memcpy((uint8_t *)record + TIMES_OFFSET, times, sizeof(times));
}

static CUpti_ActivityKernel9 make_kernel(const struct work *work)
{
	return (CUpti_ActivityKernel9){
		SHARED_FIELDS(work),
		.name = work->name,
		.gridX = work->grid[0],
		.gridY = work->grid[1],
		.gridZ = work->grid[2],
		.blockX = work->block[0],
		.blockY = work->block[1],
		.blockZ = work->block[2],
		.registersPerThread = (uint16_t)work->registers,
		.staticSharedMemory = (int32_t)work->static_shared_bytes,
		.dynamicSharedMemory = (int32_t)work->dynamic_shared_bytes,
	};
}

static CUpti_ActivityAPI make_call(const struct work *work, uint32_t thread)
{
	return (CUpti_ActivityAPI){
		.kind = work->kind,
		.cbid = work->call,
		.start = work->start_ns,
		.end = work->end_ns,
		.processId = (uint32_t)getpid(),
		.threadId = thread,
		.correlationId = work->correlation,
	};
}

void record_from_work(union record *record, const struct work *work, uint32_t thread)
{
	memset(record, 0, sizeof(*record));
	switch (work->kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		record->kernel = make_kernel(work);
		break;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		record->copy = (CUpti_ActivityMemcpy5){COPY_FIELDS(work)};
		break;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		record->peer_copy =
			(CUpti_ActivityMemcpyPtoP4){COPY_FIELDS(work), .srcDeviceId = work->device,
						    .dstDeviceId = work->peer_device};
		break;
	case CUPTI_ACTIVITY_KIND_MEMSET:
		record->fill = (CUpti_ActivityMemset4){SHARED_FIELDS(work), .bytes = work->bytes,
						       .memoryKind = work->target_memory};
		break;
	case CUPTI_ACTIVITY_KIND_DRIVER:
	case CUPTI_ACTIVITY_KIND_RUNTIME:
		record->call = make_call(work, thread);
		return;
	default:
		record->kind = work->kind;
		return;
	}
	record_set_times(record, work->state == WORK_QUEUED ? 0 : work->start_ns,
			 work->state == WORK_FINISHED ? work->end_ns : 0);
}

void record_from_device(union record *record, const struct gpu *gpu, const struct device *device)
{
#define LIMIT(name) (uint32_t) gpu->attribute(CU_DEVICE_ATTRIBUTE_##name)
	record->device = (CUpti_ActivityDevice5){
		.kind = CUPTI_ACTIVITY_KIND_DEVICE,
		.id = device->ordinal,
		.uuid = device->uuid,
		.name = release.client_frees_device_name ? strdup(device->name) : device->name,
		.isCudaVisible = device->visible,
		.isMigEnabled = device->mig,
		.gpuInstanceId = device->mig ? 1 : UINT32_MAX,
		.computeInstanceId = device->mig ? 0 : UINT32_MAX,
		.migUuid = device->mig ? device->mig_uuid : (CUuuid){{0}},
		.computeCapabilityMajor = LIMIT(COMPUTE_CAPABILITY_MAJOR),
		.computeCapabilityMinor = LIMIT(COMPUTE_CAPABILITY_MINOR),
		.numMultiprocessors = LIMIT(MULTIPROCESSOR_COUNT),
		.numThreadsPerWarp = LIMIT(WARP_SIZE),
		.maxThreadsPerBlock = LIMIT(MAX_THREADS_PER_BLOCK),
		.maxWarpsPerMultiprocessor =
			LIMIT(MAX_THREADS_PER_MULTIPROCESSOR) / LIMIT(WARP_SIZE),
		.maxBlocksPerMultiprocessor = LIMIT(MAX_BLOCKS_PER_MULTIPROCESSOR),
		.maxRegistersPerBlock = LIMIT(MAX_REGISTERS_PER_BLOCK),
		.maxRegistersPerMultiprocessor = LIMIT(MAX_REGISTERS_PER_MULTIPROCESSOR),
		.maxSharedMemoryPerBlock = LIMIT(MAX_SHARED_MEMORY_PER_BLOCK),
		.maxSharedMemoryPerMultiprocessor = LIMIT(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
	};
#undef LIMIT
}
