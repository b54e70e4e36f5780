/*
 * Finds each used GPU's UUID, name and limits, from the driver or else from CUPTI's record of it.
 */
#include "client-lib/tracers/cupti/driver/devices.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "client-lib/process/gpu_info.h"
#include "proto/util/array.h"

/* More than any one machine has. */
#define MAX_DEVICES 128
#define NAME_BYTES 128
#define UUID_TEXT_BYTES sizeof("GPU-00112233-4455-6677-8899-aabbccddeeff")

struct facts {
	char name[NAME_BYTES];
	char uuid[UUID_TEXT_BYTES];
	Kprof__DeviceLimits limits;
};

static struct device {
	/* From CUPTI's own record: for a program that ends before the driver could be asked. */
	struct facts recorded;
	atomic_bool record_claimed;
	atomic_bool record_ready;
	atomic_bool used;
	/* For devices_describe. */
	bool answered;
	bool described;
	struct facts asked;
} devices[MAX_DEVICES];

static struct {
	CUresult (*get)(CUdevice *, int);
	CUresult (*get_attribute)(int *, CUdevice_attribute, CUdevice);
	CUresult (*get_name)(char *, int, CUdevice);
	/* They differ only for a MIG instance. */
	CUresult (*get_board_uuid)(CUuuid *, CUdevice);
	CUresult (*get_own_uuid)(CUuuid *, CUdevice);
} driver;

#define LIMIT(attribute, field)                                                              \
	{                                                                                    \
		CU_DEVICE_ATTRIBUTE_##attribute, offsetof(Kprof__DeviceLimits, has_##field), \
			offsetof(Kprof__DeviceLimits, field)                                 \
	}

static const struct limit {
	CUdevice_attribute attribute;
	size_t flag_offset;
	size_t value_offset;
} limits[] = {
	LIMIT(COMPUTE_CAPABILITY_MAJOR, compute_major),
	LIMIT(COMPUTE_CAPABILITY_MINOR, compute_minor),
	LIMIT(MULTIPROCESSOR_COUNT, multiprocessors),
	LIMIT(WARP_SIZE, warp_size),
	LIMIT(MAX_THREADS_PER_BLOCK, threads_per_block),
	LIMIT(MAX_THREADS_PER_MULTIPROCESSOR, threads_per_multiprocessor),
	LIMIT(MAX_BLOCKS_PER_MULTIPROCESSOR, blocks_per_multiprocessor),
	LIMIT(MAX_REGISTERS_PER_BLOCK, registers_per_block),
	LIMIT(MAX_REGISTERS_PER_MULTIPROCESSOR, registers_per_multiprocessor),
	LIMIT(MAX_SHARED_MEMORY_PER_BLOCK, shared_bytes_per_block),
	LIMIT(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_bytes_per_block_optin),
	LIMIT(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_bytes_per_multiprocessor),
	LIMIT(RESERVED_SHARED_MEMORY_PER_BLOCK, reserved_shared_bytes_per_block),
};

void devices_init(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
	if (library) {
		driver.get = dlsym(library, "cuDeviceGet");
		driver.get_attribute = dlsym(library, "cuDeviceGetAttribute");
		driver.get_name = dlsym(library, "cuDeviceGetName");
		driver.get_board_uuid = dlsym(library, "cuDeviceGetUuid");
		driver.get_own_uuid = dlsym(library, "cuDeviceGetUuid_v2");
	}
	dlerror();
}

void devices_note_use(uint32_t ordinal)
{
	if (ordinal < MAX_DEVICES &&
	    !atomic_load_explicit(&devices[ordinal].used, memory_order_relaxed))
		devices[ordinal].used = true;
}

static void format_uuid(const CUuuid *uuid, bool mig, char text[UUID_TEXT_BYTES])
{
	text = stpcpy(text, mig ? "MIG" : "GPU");
	for (int i = 0; i < 16; i++) {
		if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10)
			*text++ = '-';
		text += snprintf(text, 3, "%02x", (uint8_t)uuid->bytes[i]);
	}
}

void devices_note_record(const CUpti_ActivityDevice4 *record)
{
	if (!record->isCudaVisible || record->id >= MAX_DEVICES ||
	    atomic_exchange(&devices[record->id].record_claimed, true))
		return;
	struct facts *facts = &devices[record->id].recorded;
	snprintf(facts->name, sizeof(facts->name), "%s", record->name ? record->name : "");
	CUuuid uuid = record->isMigEnabled ? record->migUuid : record->uuid;
	format_uuid(&uuid, record->isMigEnabled, facts->uuid);

	Kprof__DeviceLimits *known = &facts->limits;
	kprof__device_limits__init(known);
#define SET(field, value) (known->has_##field = true, known->field = (value))
	SET(compute_major, record->computeCapabilityMajor);
	SET(compute_minor, record->computeCapabilityMinor);
	SET(multiprocessors, record->numMultiprocessors);
	SET(warp_size, record->numThreadsPerWarp);
	SET(threads_per_block, record->maxThreadsPerBlock);
	SET(threads_per_multiprocessor,
	    record->maxWarpsPerMultiprocessor * record->numThreadsPerWarp);
	SET(blocks_per_multiprocessor, record->maxBlocksPerMultiprocessor);
	SET(registers_per_block, record->maxRegistersPerBlock);
	SET(registers_per_multiprocessor, record->maxRegistersPerMultiprocessor);
	SET(shared_bytes_per_block, record->maxSharedMemoryPerBlock);
	SET(shared_bytes_per_multiprocessor, record->maxSharedMemoryPerMultiprocessor);
#undef SET
	devices[record->id].record_ready = true;
}

static void ask_limits(CUdevice handle, Kprof__DeviceLimits *known)
{
	kprof__device_limits__init(known);
	for (size_t i = 0; i < ARRAY_LENGTH(limits); i++) {
		int value;
		if (driver.get_attribute(&value, limits[i].attribute, handle) != CUDA_SUCCESS ||
		    value < 0)
			continue;
		*(protobuf_c_boolean *)((char *)known + limits[i].flag_offset) = true;
		*(uint32_t *)((char *)known + limits[i].value_offset) = (uint32_t)value;
	}
}

/* One attribute at a time: the call that gives them all is slow. */
static bool ask_driver(int ordinal, struct facts *facts)
{
	CUdevice handle;
	CUuuid board;
	CUuuid own;
	if (!driver.get || !driver.get_attribute || !driver.get_name || !driver.get_board_uuid ||
	    !driver.get_own_uuid || driver.get(&handle, ordinal) != CUDA_SUCCESS ||
	    driver.get_board_uuid(&board, handle) != CUDA_SUCCESS ||
	    driver.get_own_uuid(&own, handle) != CUDA_SUCCESS ||
	    driver.get_name(facts->name, NAME_BYTES - 1, handle) != CUDA_SUCCESS)
		return false;
	format_uuid(&own, memcmp(&own, &board, sizeof(own)) != 0, facts->uuid);
	ask_limits(handle, &facts->limits);
	return true;
}

static void describe(uint32_t ordinal)
{
	struct device *device = &devices[ordinal];
	device->answered = device->answered || ask_driver((int)ordinal, &device->asked);
	if (!device->answered && !device->record_ready)
		return;

	struct facts *facts = device->answered ? &device->asked : &device->recorded;
	Kprof__Device message = KPROF__DEVICE__INIT;
	message.ordinal = ordinal;
	message.uuid = facts->uuid;
	message.name = *facts->name ? facts->name : NULL;
	message.limits = &facts->limits;
	device->described = gpu_info_add_device(&message) != -ENOMEM;
}

void devices_describe(void)
{
	for (uint32_t ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		if (devices[ordinal].used && !devices[ordinal].described)
			describe(ordinal);
}
