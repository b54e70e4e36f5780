/*
 * Writes records as one release of CUPTI does, and hands them to the callbacks that idle_cupti.c
 * holds. The compiler's command line names that release's types: KERNEL, MEMCPY and so on. Every
 * byte that is not set here is 0xa5, so that reading a wrong place shows.
 */
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <string.h>

void idle_cupti_callbacks(CUpti_BuffersCallbackRequestFunc *request,
			  CUpti_BuffersCallbackCompleteFunc *complete);

/* Otherwise it would be the real one, which needs a driver. */
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId call, uint8_t enable)
{
	return CUPTI_SUCCESS;
}

static uint8_t *next;
static uint64_t start_ns;

static void *append(CUpti_ActivityKind kind, size_t bytes)
{
	CUpti_Activity *record = memset(next, 0xa5, bytes);
	record->kind = kind;
	next += bytes;
	return record;
}

/* The numbers of each record differ from those of the others by its place, `n`. */
#define APPEND_WORK(record, kind, n)                                  \
	record = append(CUPTI_ACTIVITY_KIND_##kind, sizeof(*record)); \
	record->start = start_ns + 1000 * (n);                        \
	record->end = record->start + 100 + (n);                      \
	record->deviceId = 1;                                         \
	record->streamId = 200 + (n);                                 \
	record->correlationId = 300 + (n);                            \
	record->graphId = 400 + (n);                                  \
	record->graphNodeId = (UINT64_C(5) << 32) + (n)

static void append_kernel(uint32_t n)
{
	KERNEL *APPEND_WORK(kernel, CONCURRENT_KERNEL, n);
	kernel->name = "_Z5saxpyv";
	kernel->gridX = 11;
	kernel->gridY = 12;
	kernel->gridZ = 13;
	kernel->blockX = 32;
	kernel->blockY = 3;
	kernel->blockZ = 2;
	kernel->registersPerThread = 40;
	kernel->staticSharedMemory = 512;
	kernel->dynamicSharedMemory = 2048;
}

static void append_transfers(void)
{
	MEMCPY *APPEND_WORK(copy, MEMCPY, 2);
	copy->bytes = 5002;
	copy->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
	copy->srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
	copy->dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;

	MEMCPYPTOP *APPEND_WORK(peer_copy, MEMCPY2, 3);
	peer_copy->bytes = 5003;
	peer_copy->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
	peer_copy->srcKind = peer_copy->dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;

	MEMSET *APPEND_WORK(fill, MEMSET, 4);
	fill->bytes = 5004;
	fill->memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED;
}

static void append_launch(void)
{
	API *call = append(CUPTI_ACTIVITY_KIND_DRIVER, sizeof(*call));
	call->cbid = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx;
	call->start = start_ns;
	call->end = start_ns + 100;
	call->threadId = 77;
	call->correlationId = 301;
}

static void append_device(void)
{
	DEVICE *device = append(CUPTI_ACTIVITY_KIND_DEVICE, sizeof(*device));
	device->id = 1;
	/* From CUPTI 13 on, the reader frees it. */
	device->name = strdup("Recorded GPU");
	memset(&device->uuid, 0x12, sizeof(device->uuid));
	device->isCudaVisible = 1;
	device->isMigEnabled = 0;
}

void deliver_records(uint64_t first_start_ns)
{
	CUpti_BuffersCallbackRequestFunc request;
	CUpti_BuffersCallbackCompleteFunc complete;
	uint8_t *buffer;
	size_t bytes, max_records;
	idle_cupti_callbacks(&request, &complete);
	request(&buffer, &bytes, &max_records);
	next = buffer;
	start_ns = first_start_ns;
	append_device();
	append_launch();
	append_kernel(1);
	append_transfers();
	append_kernel(5);
	complete(NULL, 0, buffer, bytes, (size_t)(next - buffer));
}
