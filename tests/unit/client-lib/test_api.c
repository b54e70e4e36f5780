/* What the calls return, with no daemon. Each test is a process of its own. */
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "client-lib/include/kprof.h"
#include "proto/model/transfer_names.h"
#include "proto/wire/limits.h"
#include "tests/unit/unit.h"

static struct kprof_kernel kernel;

static void set_up(void)
{
	clearenv();
	/* Nothing can lie below a device file. */
	setenv("KPROF_DIR", "/dev/null/kprof", 1);
	kernel = (struct kprof_kernel){
		.size = sizeof(kernel), .name = "k", .start_ns = 1, .end_ns = 1};
}

START_TEST(a_wrong_call_is_refused)
{
	ck_assert_int_eq(kprof_kernel_record(NULL), -EINVAL);
	ck_assert_int_eq(kprof_copy_record(NULL), -EINVAL);
	ck_assert_int_eq(kprof_fill_record(&(struct kprof_transfer){0}), -EINVAL);
	ck_assert_int_eq(kprof_device_describe(NULL), -EINVAL);
	ck_assert_int_eq(kprof_configure(NULL), -EINVAL);
	ck_assert_int_eq(kprof_job_set(""), -EINVAL);
	ck_assert_int_eq(kprof_label_set("a=b", "c"), -EINVAL);
	kernel.name = NULL;
	ck_assert_int_eq(kprof_kernel_record(&kernel), -EINVAL);
	ck_assert_int_eq(kprof_flush(0), 0);
}

START_TEST(a_record_that_cannot_be_kept_says_why)
{
	kernel.start_ns = 2;
	ck_assert_int_eq(kprof_kernel_record(&kernel), -ERANGE);
	kernel.start_ns = 0;
	ck_assert_int_eq(kprof_kernel_record(&kernel), -ERANGE);
	kernel.start_ns = 1;
	kernel.device = LIMIT_DEVICES;
	ck_assert_int_eq(kprof_kernel_record(&kernel), -E2BIG);
}

START_TEST(an_older_or_newer_struct_is_read_only_as_far_as_both_know_it)
{
	kernel.size = offsetof(struct kprof_kernel, stream);
	kernel.device = LIMIT_DEVICES;
	ck_assert_int_eq(kprof_kernel_record(&kernel), 0);

	struct {
		struct kprof_kernel kernel;
		uint64_t later;
	} newer = {kernel, 1};
	newer.kernel.size = sizeof(newer);
	newer.kernel.device = 0;
	ck_assert_int_eq(kprof_kernel_record(&newer.kernel), 0);
}

START_TEST(options_are_checked_and_must_come_first)
{
	struct kprof_options options = {.size = sizeof(options), .buffer_bytes = 1};
	ck_assert_int_eq(kprof_configure(&options), -EINVAL);
	options.buffer_bytes = 1 << 20;
	ck_assert_int_eq(kprof_job_set("job"), 0);
	ck_assert_int_eq(kprof_configure(&options), 0);
	ck_assert_int_eq(kprof_kernel_record(&kernel), 0);
	ck_assert_int_eq(kprof_configure(&options), -EBUSY);
}

START_TEST(a_device_is_described_once)
{
	struct kprof_device device = {.size = sizeof(device), .ordinal = 3};
	ck_assert_int_eq(kprof_device_describe(&device), 0);
	ck_assert_int_eq(kprof_device_describe(&device), -EEXIST);
	device.ordinal = LIMIT_DEVICES;
	ck_assert_int_eq(kprof_device_describe(&device), -E2BIG);
}

START_TEST(a_flush_with_no_daemon_does_not_wait_and_errno_is_left_alone)
{
	errno = EDOM;
	int recorded = kprof_kernel_record(&kernel);
	int flushed = kprof_flush(UINT32_MAX);
	int after = errno;
	ck_assert_int_eq(recorded, 0);
	ck_assert_int_eq(flushed, -ENOTCONN);
	ck_assert_int_eq(after, EDOM);
}

START_TEST(labels_without_end_are_held_to_the_cap_too)
{
	struct kprof_options options = {.size = sizeof(options), .buffer_bytes = 1 << 20};
	ck_assert_int_eq(kprof_configure(&options), 0);
	uint32_t rank = 0;
	while (rank < 1000 && kprof_rank_set(rank) == 0 && kprof_kernel_record(&kernel) == 0)
		rank++;
	ck_assert_uint_gt(rank, 4);
	ck_assert_uint_lt(rank, 40);
}

START_TEST(transfers_are_named_as_pytorch_names_them)
{
	unsigned from = KPROF_MEMORY_DEVICE;
	unsigned to = KPROF_MEMORY_PINNED;
	ck_assert_str_eq(transfer_copy_name(transfer_direction(from, to), from, to),
			 "Memcpy DtoH (Device -> Pinned)");
	ck_assert_str_eq(transfer_copy_name(99, MEMORY_MANAGED_STATIC, MEMORY_MANAGED_STATIC),
			 "Memcpy Unknown (Managed Static -> Managed Static)");
	ck_assert_str_eq(transfer_memset_name(99), "Memset (Unknown)");
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, a_wrong_call_is_refused);
	tcase_add_test(tests, a_record_that_cannot_be_kept_says_why);
	tcase_add_test(tests, an_older_or_newer_struct_is_read_only_as_far_as_both_know_it);
	tcase_add_test(tests, options_are_checked_and_must_come_first);
	tcase_add_test(tests, a_device_is_described_once);
	tcase_add_test(tests, a_flush_with_no_daemon_does_not_wait_and_errno_is_left_alone);
	tcase_add_test(tests, labels_without_end_are_held_to_the_cap_too);
	tcase_add_test(tests, transfers_are_named_as_pytorch_names_them);
}
