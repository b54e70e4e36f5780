/* Lists the GPUs that the stand-in driver pretends to have. */
#include "tests/standin/driver/devices.h"

#include "proto/util/array.h"
#include "tests/standin/calls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct device devices[GPU_MAX_DEVICES];
static uint32_t device_count;
static int visible_count, compute_major, compute_minor;
static bool under_mps;

/* The limits of an A100. */
static const struct {
	CUdevice_attribute attribute;
	int value;
} attributes[] = {
	{CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 108},
	{CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
	{CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
	{CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
	{CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
	{CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
	{CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
	{CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 49152},
	{CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 166912},
	{CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 167936},
	{CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024},
};

/* Every byte differs, and some have their top bit set, so that a wrong spelling shows. */
static CUuuid make_uuid(uint32_t first_byte)
{
	CUuuid uuid;
	for (uint32_t i = 0; i < sizeof(uuid.bytes); i++)
		uuid.bytes[i] = (char)(i == 0 ? first_byte : i * 0x11);
	return uuid;
}

/* One entry of CUDA_VISIBLE_DEVICES: an index, or the start of a UUID. */
static struct device *find_device(const char *entry, size_t length)
{
	for (uint32_t i = 0; i < device_count; i++) {
		char text[48];
		if (snprintf(text, sizeof(text), "%u", i) == (int)length &&
		    !strncmp(entry, text, length))
			return &devices[i];
		snprintf(text, sizeof(text), "GPU-%02x112233-4455-6677-8899-aabbccddeeff",
			 0xa0 + i);
		if (length >= strlen("GPU-a0") && !strncmp(entry, text, length))
			return &devices[i];
	}
	return NULL;
}

static void show(struct device *device)
{
	device->visible = true;
	device->ordinal = (uint32_t)visible_count++;
}

/* As in CUDA, the list ends at the first entry that names no device. */
static void show_listed(const char *list)
{
	while (*list) {
		size_t length = strcspn(list, ",");
		struct device *device = find_device(list, length);
		if (!device || device->visible)
			return;
		show(device);
		list += length + (list[length] == ',');
	}
}

static void read_compute_capability(void)
{
	char *end;
	compute_major = (int)strtol(getenv("STANDIN_COMPUTE") ?: "8.0", &end, 10);
	if (*end != '.')
		calls_misuse("STANDIN_COMPUTE is not like 9.0");
	compute_minor = (int)strtol(end + 1, NULL, 10);
}

void devices_discover(void)
{
	read_compute_capability();
	under_mps = !strcmp(getenv("STANDIN_MPS") ?: "", "1");

	const char *count = getenv("STANDIN_DEVICES");
	const char *list = getenv("CUDA_VISIBLE_DEVICES");
	device_count = count ? (uint32_t)strtoul(count, NULL, 10) : 2;
	if (device_count > GPU_MAX_DEVICES)
		calls_misuse("STANDIN_DEVICES is too large");

	for (uint32_t i = 0; i < device_count; i++) {
		devices[i] = (struct device){
			.name = "Stand-in GPU",
			.uuid = make_uuid(0xa0 + i),
			.mig_uuid = make_uuid(0xc0 + i),
			.index = i,
			.ordinal = i,
			.mig = getenv("STANDIN_MIG") != NULL,
		};
		if (!list)
			show(&devices[i]);
	}
	if (list)
		show_listed(list);
}

int devices_visible_count(void)
{
	return visible_count;
}

const struct device *devices_by_index(uint32_t index)
{
	return index < device_count ? &devices[index] : NULL;
}

const struct device *devices_by_ordinal(int ordinal)
{
	for (uint32_t i = 0; i < device_count; i++)
		if (devices[i].visible && devices[i].ordinal == (uint32_t)ordinal)
			return &devices[i];
	return NULL;
}

int devices_attribute(CUdevice_attribute attribute)
{
	if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
		return compute_major;
	if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
		return compute_minor;
	if (attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED)
		return under_mps;
	for (size_t i = 0; i < ARRAY_LENGTH(attributes); i++)
		if (attributes[i].attribute == attribute)
			return attributes[i].value;
	return -1;
}
