/*
 * Computes theoretical occupancy. An SM holds the fewest blocks that any of four limits allows: its
 * warps, its count of blocks, its registers and its shared memory.
 */
#include "daemon/occupancy/occupancy.h"

#include <sys/param.h>

#include "proto/util/array.h"

#define WARP_THREADS 32
#define WARP_REGISTER_UNIT 256
#define BLOCK_WARP_UNIT 4
#define MAX_THREAD_REGISTERS 256

/*
 * These limits follow from an NVIDIA compute capability. A GPU that is not listed has no occupancy.
 */
static const struct architecture {
	uint32_t major, minor;
	uint32_t blocks;
	/* The register file is split evenly between this many warp schedulers. */
	uint32_t schedulers;
	uint32_t shared_unit_bytes;
	uint32_t reserved_shared_bytes;
} architectures[] = {
	{5, 0, 32, 4, 256, 0},     {5, 2, 32, 4, 256, 0},     {5, 3, 32, 4, 256, 0},
	{6, 0, 32, 2, 256, 0},     {6, 1, 32, 4, 256, 0},     {6, 2, 32, 4, 256, 0},
	{7, 0, 32, 4, 256, 0},     {7, 2, 32, 4, 256, 0},     {7, 5, 16, 4, 256, 0},
	{8, 0, 32, 4, 128, 1024},  {8, 6, 16, 4, 128, 1024},  {8, 7, 16, 4, 128, 1024},
	{8, 9, 24, 4, 128, 1024},  {9, 0, 32, 4, 128, 1024},  {10, 0, 32, 4, 128, 1024},
	{10, 1, 24, 4, 128, 1024}, {10, 3, 32, 4, 128, 1024}, {11, 0, 24, 4, 128, 1024},
	{12, 0, 24, 4, 128, 1024}, {12, 1, 24, 4, 128, 1024},
};

/*
 * AMD devices report a capability too: 9.0 for gfx90a, 11.0 for gfx1100. They have wider warps,
 * or 64 KiB of shared memory where NVIDIA's of that number have 100 or more.
 */
static bool is_amd(const Kprof__DeviceLimits *limits)
{
	return limits->warp_size != WARP_THREADS ||
	       (limits->compute_major >= 8 && limits->shared_bytes_per_multiprocessor <= 64 * 1024);
}

static const struct architecture *find_architecture(const Kprof__DeviceLimits *limits)
{
	if (!limits || !limits->has_compute_major || !limits->has_compute_minor ||
	    !limits->has_warp_size || is_amd(limits))
		return NULL;
	for (size_t i = 0; i < ARRAY_LENGTH(architectures); i++)
		if (architectures[i].major == limits->compute_major &&
		    architectures[i].minor == limits->compute_minor)
			return &architectures[i];
	return NULL;
}

static bool is_described(const Kprof__DeviceLimits *limits, const struct shape *shape)
{
	return limits->has_threads_per_multiprocessor && limits->has_registers_per_multiprocessor &&
	       limits->has_shared_bytes_per_multiprocessor && shape->block[0] != SHAPE_UNKNOWN &&
	       shape->registers != SHAPE_UNKNOWN && shape->shared_bytes != SHAPE_UNKNOWN;
}

/* Returns 0 for a block that the device cannot run. */
static uint64_t warps_per_block(const Kprof__DeviceLimits *limits, const struct shape *shape)
{
	uint64_t most = limits->has_threads_per_block ? limits->threads_per_block
						      : limits->threads_per_multiprocessor;
	uint64_t threads = 1;
	for (size_t i = 0; i < ARRAY_LENGTH(shape->block); i++) {
		threads *= shape->block[i];
		if (threads > most)
			return 0;
	}
	return howmany(threads, WARP_THREADS);
}

static uint64_t blocks_by_registers(const Kprof__DeviceLimits *limits,
				    const struct architecture *architecture, uint64_t registers,
				    uint64_t warps)
{
	if (registers == 0)
		return UINT64_MAX;
	uint64_t per_warp = roundup(registers * WARP_THREADS, WARP_REGISTER_UNIT);
	uint64_t per_block = per_warp * roundup(warps, BLOCK_WARP_UNIT);
	if (registers > MAX_THREAD_REGISTERS ||
	    (limits->has_registers_per_block && per_block > limits->registers_per_block))
		return 0;
	uint64_t per_scheduler = limits->registers_per_multiprocessor / architecture->schedulers;
	return per_scheduler / per_warp * architecture->schedulers / warps;
}

static uint64_t blocks_by_shared_memory(const Kprof__DeviceLimits *limits,
					const struct architecture *architecture, uint64_t bytes)
{
	bytes += limits->has_reserved_shared_bytes_per_block
			 ? limits->reserved_shared_bytes_per_block
			 : architecture->reserved_shared_bytes;
	if (bytes == 0)
		return UINT64_MAX;
	return limits->shared_bytes_per_multiprocessor /
	       roundup(bytes, architecture->shared_unit_bytes);
}

bool occupancy_compute(const Kprof__DeviceLimits *limits, const struct shape *shape,
		       struct occupancy *out)
{
	const struct architecture *architecture = find_architecture(limits);
	if (!architecture || !is_described(limits, shape))
		return false;
	uint64_t warps = warps_per_block(limits, shape);
	if (warps == 0)
		return false;

	uint64_t device_warps = limits->threads_per_multiprocessor / WARP_THREADS;
	uint64_t by_count = limits->has_blocks_per_multiprocessor
				    ? limits->blocks_per_multiprocessor
				    : architecture->blocks;
	uint64_t by_registers = blocks_by_registers(limits, architecture, shape->registers, warps);
	uint64_t by_shared = blocks_by_shared_memory(limits, architecture, shape->shared_bytes);
	uint64_t blocks = MIN(MIN(device_warps / warps, by_count), MIN(by_registers, by_shared));
	/* The kernel did run, so none fitting means that the limits are not this device's. */
	if (blocks == 0)
		return false;
	*out = (struct occupancy){(uint32_t)blocks,
				  (double)(blocks * warps) / (double)device_warps};
	return true;
}
