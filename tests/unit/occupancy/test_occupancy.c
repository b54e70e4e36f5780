/* Tests the estimate of occupancy from a launch shape and a GPU. */
#include "daemon/occupancy/occupancy.h"
#include "proto/util/array.h"
#include "tests/unit/unit.h"

#ifdef HAVE_CUDA_TOOLKIT
#include <cuda_occupancy.h>
#endif

static const struct device {
	uint32_t major, minor, threads, shared_kib;
} a100 = {8, 0, 2048, 164};

/* As a PyTorch trace describes it: no count of blocks, and no reserved shared memory. */
static Kprof__DeviceLimits limits_of(const struct device *device)
{
	Kprof__DeviceLimits limits = KPROF__DEVICE_LIMITS__INIT;
#define SET(field, value) (limits.has_##field = true, limits.field = (value))
	SET(compute_major, device->major);
	SET(compute_minor, device->minor);
	SET(warp_size, 32);
	SET(threads_per_block, 1024);
	SET(threads_per_multiprocessor, device->threads);
	SET(registers_per_block, 65536);
	SET(registers_per_multiprocessor, 65536);
	SET(shared_bytes_per_multiprocessor, device->shared_kib * 1024);
	return limits;
}

static struct shape shape_of(uint32_t threads, uint32_t registers, uint32_t shared_bytes)
{
	return (struct shape){{1, 1, 1}, {threads, 1, 1}, registers, shared_bytes, SHAPE_UNKNOWN};
}

/* 0: not known. */
static uint32_t blocks_of(const Kprof__DeviceLimits *limits, struct shape shape)
{
	struct occupancy occupancy;
	if (!occupancy_compute(limits, &shape, &occupancy))
		return 0;
	ck_assert(occupancy.active_blocks > 0 && occupancy.fraction > 0 && occupancy.fraction <= 1);
	return occupancy.active_blocks;
}

START_TEST(the_scarcest_resource_decides)
{
	Kprof__DeviceLimits limits = limits_of(&a100);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(32, 16, 0)), 32);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(1024, 16, 0)), 2);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(256, 47, 0)), 5);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(128, 16, 40 * 1024)), 4);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(128, 16, 40 * 1024 + 1)), 3);
}

START_TEST(the_share_counts_whole_warps)
{
	Kprof__DeviceLimits limits = limits_of(&a100);
	struct shape shape = shape_of(11, 128, 0);
	shape.block[2] = 3;
	struct occupancy occupancy;
	ck_assert(occupancy_compute(&limits, &shape, &occupancy));
	ck_assert_uint_eq(occupancy.active_blocks, 8);
	ck_assert_double_eq(occupancy.fraction, 0.25);
}

START_TEST(what_the_device_reports_outranks_the_table)
{
	Kprof__DeviceLimits limits = limits_of(&a100);
	SET(blocks_per_multiprocessor, 7);
	SET(reserved_shared_bytes_per_block, 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(32, 16, 0)), 7);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(128, 16, 41 * 1024)), 4);
}

START_TEST(a_shape_that_is_incomplete_or_cannot_run_has_none)
{
	Kprof__DeviceLimits limits = limits_of(&a100);
	struct shape overflowing = {{1, 1, 1}, {1U << 31, 1U << 31, 5}, 16, 0, 0};
	ck_assert_uint_eq(blocks_of(&limits, overflowing), 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_none), 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(128, SHAPE_UNKNOWN, 0)), 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(128, 16, SHAPE_UNKNOWN)), 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(0, 16, 0)), 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(1025, 16, 0)), 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(1024, 65, 0)), 0);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(32, 16, UINT32_MAX - 1)), 0);
}

START_TEST(a_device_that_is_not_understood_has_none)
{
	struct shape shape = shape_of(128, 16, 0);
	ck_assert_uint_eq(blocks_of(NULL, shape), 0);
	Kprof__DeviceLimits limits = limits_of(&(struct device){99, 0, 2048, 64});
	ck_assert_uint_eq(blocks_of(&limits, shape), 0);
	limits = limits_of(&(struct device){8, 0, 0, 0});
	ck_assert_uint_eq(blocks_of(&limits, shape), 0);
	limits = limits_of(&a100);
	limits.has_registers_per_multiprocessor = false;
	ck_assert_uint_eq(blocks_of(&limits, shape), 0);
}

START_TEST(an_amd_device_is_not_taken_for_nvidias_of_the_same_number)
{
	Kprof__DeviceLimits limits = limits_of(&(struct device){9, 0, 2048, 64});
	SET(warp_size, 64);
	ck_assert_uint_eq(blocks_of(&limits, shape_of(128, 16, 0)), 0);
	/* Radeon cards have warps of 32. */
	limits = limits_of(&(struct device){_i ? 11 : 10, _i ? 0 : 3, 2048, 64});
	ck_assert_uint_eq(blocks_of(&limits, shape_of(128, 16, 0)), 0);
}

#ifdef HAVE_CUDA_TOOLKIT
static const struct device devices[] = {
	{5, 0, 2048, 64},   {5, 2, 2048, 96},   {6, 0, 2048, 64},   {6, 1, 2048, 96},
	{7, 0, 2048, 96},   {7, 5, 1024, 64},   {8, 0, 2048, 164},  {8, 6, 1536, 100},
	{8, 7, 1536, 164},  {8, 9, 1536, 100},  {9, 0, 2048, 228},
#if __CUDA_OCC_MAJOR__ >= 12
	{10, 0, 2048, 228}, {10, 1, 1536, 228}, {10, 3, 2048, 228}, {12, 0, 1536, 100},
	{12, 1, 1536, 100},
#endif
};

static int toolkit_blocks(const struct device *device, const struct shape *shape)
{
	size_t shared_bytes = device->shared_kib * 1024, reserved = device->major >= 8 ? 1024 : 0;
	cudaOccDeviceProp properties = {
		.computeMajor = (int)device->major,
		.computeMinor = (int)device->minor,
		.maxThreadsPerBlock = 1024,
		.maxThreadsPerMultiprocessor = (int)device->threads,
		.regsPerBlock = 65536,
		.regsPerMultiprocessor = 65536,
		.warpSize = 32,
		.sharedMemPerBlock = 48 * 1024,
		.sharedMemPerMultiprocessor = shared_bytes,
		.numSms = 1,
		.sharedMemPerBlockOptin = shared_bytes - reserved,
		.reservedSharedMemPerBlock = reserved,
	};
	cudaOccFuncAttributes attributes = {.maxThreadsPerBlock = 1024,
					    .numRegs = (int)shape->registers,
					    .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
					    .maxDynamicSharedSizeBytes = shape->shared_bytes};
	cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
	cudaOccResult result;
	cudaOccError error =
		cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &attributes, &state,
							(int)shape->block[0], shape->shared_bytes);
	return error == CUDA_OCC_SUCCESS ? result.activeBlocksPerMultiprocessor : -1;
}

START_TEST(it_agrees_with_the_toolkits_calculator)
{
	const struct device *device = &devices[_i];
	Kprof__DeviceLimits limits = limits_of(device);
	uint64_t seed = (uint64_t)_i;
	uint64_t most_shared = (device->major >= 7 ? device->shared_kib : 48) * 1024;
	for (int round = 0; round < 100000; round++) {
		uint32_t threads = 1 + unit_random(&seed) % (1024 >> round % 4);
		uint32_t registers = unit_random(&seed) % (256 >> round % 3);
		uint32_t shared_bytes = unit_random(&seed) % (most_shared >> round % 13);
		struct shape shape = shape_of(threads, registers, shared_bytes);
		struct occupancy ours = {0};
		occupancy_compute(&limits, &shape, &ours);
		int theirs = toolkit_blocks(device, &shape);
		if ((int)ours.active_blocks != theirs)
			ck_abort_msg("%u threads, %u registers, %u bytes: %u and not %d", threads,
				     registers, shared_bytes, ours.active_blocks, theirs);
	}
}
#endif

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_scarcest_resource_decides);
	tcase_add_test(tests, the_share_counts_whole_warps);
	tcase_add_test(tests, what_the_device_reports_outranks_the_table);
	tcase_add_test(tests, a_shape_that_is_incomplete_or_cannot_run_has_none);
	tcase_add_test(tests, a_device_that_is_not_understood_has_none);
	tcase_add_loop_test(tests, an_amd_device_is_not_taken_for_nvidias_of_the_same_number, 0, 2);
#ifdef HAVE_CUDA_TOOLKIT
	tcase_add_loop_test(tests, it_agrees_with_the_toolkits_calculator, 0,
			    ARRAY_LENGTH(devices));
#endif
}
