/* Tests that the stand-in CUPTI behaves as each real release does. */
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/unit/standin/client.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define KERNEL CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
#define CURRENT "13.0/libcupti.so.13"
#define KERNELS_PER_BUFFER (CLIENT_BUFFER_BYTES / 216)

static const struct {
	const char *file;
	size_t kernel_bytes, copy_bytes, buffers_for_two_threads;
	int without_driver;
} releases[] = {
	{"12.6/libcupti.so.12", 208, 88, 1, 15},
	{CURRENT, 216, 96, 2, 999},
	{"13.1/libcupti.so.13", 224, 96, 2, 999},
};

static void submit(struct work work)
{
	client.gpu->events.work(&work);
}

static void launch(const char *name, uint64_t start_ns)
{
	submit((struct work){
		.kind = KERNEL, .name = name, .start_ns = start_ns, .end_ns = start_ns + 5});
}

static void flush(uint32_t flag)
{
	ck_assert_int_eq(CUPTI(cuptiActivityFlushAll)(flag), CUPTI_SUCCESS);
}

static size_t count(CUpti_ActivityKind kind)
{
	return client_records(kind, NULL, 0);
}

static const void *only(CUpti_ActivityKind kind)
{
	const void *record;
	ck_assert_uint_eq(client_records(kind, &record, 1), 1);
	return record;
}

/* With the devices' records out of the way. */
static void start_clean(const char *release)
{
	client_start(release);
	flush(0);
	ck_assert_uint_eq(client.delivery_count, 1);
	client.requests = 0;
}

START_TEST(records_have_the_sizes_of_their_release)
{
	start_clean(releases[_i].file);
	launch("k", 1);
	flush(0);
	submit((struct work){.kind = CUPTI_ACTIVITY_KIND_MEMCPY});
	flush(0);
	ck_assert_uint_eq(client.deliveries[1].used, releases[_i].kernel_bytes);
	ck_assert_uint_eq(client.deliveries[2].used, releases[_i].copy_bytes);
}
END_TEST

START_TEST(with_no_driver_enabling_fails_as_its_release_does)
{
	client_load(releases[_i].file);
	ck_assert_int_eq(CUPTI(cuptiActivityEnable)(KERNEL), releases[_i].without_driver);
}
END_TEST

static void *launch_one(void *unused)
{
	launch("k", 1);
	return unused;
}

START_TEST(buffers_are_asked_for_on_the_launching_thread_and_per_thread_from_13)
{
	pthread_t other;
	start_clean(releases[_i].file);
	ck_assert_int_eq(pthread_create(&other, NULL, launch_one, NULL), 0);
	pthread_join(other, NULL);
	ck_assert(pthread_equal(client.requester, other));
	launch_one(NULL);
	ck_assert_uint_eq(client.requests, releases[_i].buffers_for_two_threads);
}
END_TEST

START_TEST(the_worker_delivers_full_buffers_and_no_others)
{
	start_clean(CURRENT);
	for (uint64_t i = 0; i <= KERNELS_PER_BUFFER; i++)
		launch("k", 1 + i);
	while (client.delivery_count < 2)
		usleep(1000);
	usleep(60000);
	ck_assert_uint_eq(count(KERNEL), KERNELS_PER_BUFFER);
	ck_assert(!pthread_equal(client.deliveries[1].thread, pthread_self()));
	flush(0);
	ck_assert_uint_eq(count(KERNEL), KERNELS_PER_BUFFER + 1);
	ck_assert(pthread_equal(client.deliveries[2].thread, pthread_self()));
}
END_TEST

START_TEST(a_buffer_with_unfinished_work_is_held_back_while_later_ones_come)
{
	const CUpti_ActivityKernel9 *kernels[KERNELS_PER_BUFFER + 1];
	start_clean(CURRENT);
	submit((struct work){.kind = KERNEL, .state = WORK_QUEUED, .start_ns = 1, .end_ns = 6});
	for (uint64_t i = 1; i <= KERNELS_PER_BUFFER; i++)
		launch("k", 1 + i);
	flush(0);
	ck_assert_uint_eq(count(KERNEL), 1);

	ck_assert_int_eq(DRIVER(cuCtxSynchronize)(), CUDA_SUCCESS);
	flush(0);
	ck_assert_uint_eq(client_records(KERNEL, (const void **)kernels, ARRAY_LENGTH(kernels)),
			  ARRAY_LENGTH(kernels));
	ck_assert_uint_eq(kernels[0]->start, KERNELS_PER_BUFFER + 1);
	ck_assert_uint_eq(kernels[1]->start, 2);
	ck_assert_uint_eq(kernels[2]->start, 1);
	ck_assert_uint_eq(kernels[2]->end, 6);
	ck_assert_ptr_null(kernels[2]->name);
}
END_TEST

START_TEST(a_forced_flush_delivers_unfinished_work_with_no_end)
{
	enum work_state state = _i ? WORK_RUNNING : WORK_QUEUED;
	start_clean(CURRENT);
	submit((struct work){
		.kind = KERNEL, .name = "k", .state = state, .start_ns = 1, .end_ns = 6});
	flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	client.gpu->events.synchronize();
	const CUpti_ActivityKernel9 *kernel = only(KERNEL);
	ck_assert_str_eq(kernel->name, "k");
	ck_assert_uint_eq(kernel->start, state == WORK_RUNNING);
	ck_assert_uint_eq(kernel->end, 0);
}
END_TEST

START_TEST(after_an_unload_a_new_name_has_the_address_of_an_old_one)
{
	const CUpti_ActivityKernel9 *kernels[3];
	start_clean(CURRENT);
	launch("old", 1);
	launch("old", 2);
	client.gpu->events.unload();
	launch("new", 3);
	flush(0);
	ck_assert_uint_eq(client_records(KERNEL, (const void **)kernels, 3), 3);
	ck_assert_ptr_eq(kernels[0]->name, kernels[1]->name);
	ck_assert_ptr_eq(kernels[0]->name, kernels[2]->name);
	ck_assert_str_eq(kernels[0]->name, "new");
}
END_TEST

START_TEST(reading_the_dropped_count_resets_it)
{
	size_t dropped;
	start_clean(CURRENT);
	client.gpu->events.drop(3);
	client.gpu->events.drop(4);
	CUPTI(cuptiActivityGetNumDroppedRecords)(NULL, 0, &dropped);
	ck_assert_uint_eq(dropped, 7);
	CUPTI(cuptiActivityGetNumDroppedRecords)(NULL, 0, &dropped);
	ck_assert_uint_eq(dropped, 0);
}
END_TEST

START_TEST(a_second_subscriber_gets_39_until_the_first_leaves)
{
	CUpti_SubscriberHandle first, second;
	client_load(CURRENT);
	ck_assert_int_eq(CUPTI(cuptiSubscribe)(&first, NULL, NULL), 0);
	ck_assert_int_eq(CUPTI(cuptiSubscribe)(&second, NULL, NULL), 39);
	ck_assert_int_eq(CUPTI(cuptiUnsubscribe)(first), 0);
	ck_assert_int_eq(CUPTI(cuptiSubscribe)(&second, NULL, NULL), 0);
}
END_TEST

START_TEST(a_disabled_kind_gives_no_records_and_graph_trace_hides_graph_kernels)
{
	start_clean(CURRENT);
	CUPTI(cuptiActivityDisable)(KERNEL);
	launch("while disabled", 1);
	CUPTI(cuptiActivityEnable)(KERNEL);
	CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
	submit((struct work){.kind = KERNEL, .name = "in a graph", .graph = 1});
	launch("plain", 2);
	flush(0);
	ck_assert_str_eq(((const CUpti_ActivityKernel9 *)only(KERNEL))->name, "plain");
}
END_TEST

START_TEST(only_chosen_driver_calls_are_traced_with_the_chosen_thread_ids)
{
	const CUpti_CallbackId chosen = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
	start_clean(CURRENT);
	CUPTI(cuptiActivityEnableDriverApi)(chosen, 1);
	if (_i)
		CUPTI(cuptiSetThreadIdType)(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	submit((struct work){.kind = CUPTI_ACTIVITY_KIND_DRIVER, .call = chosen, .correlation = 9});
	submit((struct work){.kind = CUPTI_ACTIVITY_KIND_DRIVER, .call = chosen + 1});
	flush(0);
	const CUpti_ActivityAPI *call = only(CUPTI_ACTIVITY_KIND_DRIVER);
	ck_assert_uint_eq(call->correlationId, 9);
	ck_assert_uint_eq(call->threadId, _i ? (uint32_t)gettid() : (uint32_t)pthread_self());
}
END_TEST

START_TEST(visible_devices_are_numbered_in_the_order_of_their_list)
{
	const CUpti_ActivityDevice5 *devices[3];
	CUuuid uuid;
	setenv("STANDIN_DEVICES", "3", 1);
	setenv("CUDA_VISIBLE_DEVICES", "2,GPU-a0112233,7,1", 1);
	start_clean(CURRENT);
	ck_assert_int_eq(DRIVER(cuDeviceGetUuid_v2)(&uuid, 0), CUDA_SUCCESS);
	ck_assert_uint_eq((uint8_t)uuid.bytes[0], 0xa2);
	ck_assert_int_eq(DRIVER(cuDeviceGetUuid_v2)(&uuid, 2), CUDA_ERROR_INVALID_DEVICE);

	ck_assert_uint_eq(client_records(CUPTI_ACTIVITY_KIND_DEVICE, (const void **)devices, 3), 3);
	for (size_t i = 0; i < 3; i++) {
		unsigned index = (uint8_t)devices[i]->uuid.bytes[0] - 0xa0;
		ck_assert_int_eq(devices[i]->isCudaVisible, index != 1);
		ck_assert_uint_eq(devices[i]->id, index != 2);
	}
}
END_TEST

START_TEST(a_context_on_an_unused_device_is_a_misuse)
{
	CUcontext context;
	start_clean(CURRENT);
	launch("k", 1);
	ck_assert_int_eq(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0), CUDA_SUCCESS);
	DRIVER(cuDevicePrimaryCtxRetain)(&context, 1);
}
END_TEST

START_TEST(correlation_ids_are_0_unless_a_call_is_traced)
{
	start_clean(CURRENT);
	CUPTI(cuptiActivityEnableDriverApi)(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, _i);
	submit((struct work){.kind = KERNEL, .correlation = 9});
	flush(0);
	ck_assert_uint_eq(((const CUpti_ActivityKernel9 *)only(KERNEL))->correlationId, _i ? 9 : 0);
}
END_TEST

static uint64_t read_triple_speed(void)
{
	return 3 * clock_steady_ns();
}

START_TEST(both_timestamps_follow_a_registered_clock_or_that_of_wsl)
{
	uint64_t now;
	if (_i)
		setenv("STANDIN_WSL", "1", 1);
	start_clean(CURRENT);
	if (!_i)
		CUPTI(cuptiActivityRegisterTimestampCallback)(read_triple_speed);
	uint64_t before = _i ? clock_read_ns(CLOCK_MONOTONIC_RAW) : read_triple_speed();
	launch("k", clock_wall_ns() + MILLISECOND_NS);
	usleep(2000);
	CUPTI(cuptiGetTimestamp)(&now);
	flush(0);
	const CUpti_ActivityKernel9 *kernel = only(KERNEL);
	ck_assert(before < kernel->start && kernel->start < now);
	ck_assert_uint_eq(kernel->end - kernel->start, _i ? 5 : 15);
}
END_TEST

static void *keep_calling(void *unused)
{
	for (uint32_t version; CUPTI(cuptiGetVersion)(&version) == CUPTI_SUCCESS;)
		continue;
	return unused;
}

START_TEST(a_call_while_another_thread_finalizes_is_a_misuse)
{
	pthread_t other;
	start_clean(CURRENT);
	ck_assert_int_eq(pthread_create(&other, NULL, keep_calling, NULL), 0);
	for (int i = 0; i < 100; i++)
		CUPTI(cuptiFinalize)();
}
END_TEST

#ifdef REAL_CUPTI
/* Both libraries have to step to the same records, and stop with the same code. */
START_TEST(the_real_library_walks_its_buffers_in_the_same_way)
{
	static const CUpti_ActivityKind kinds[] = {KERNEL,
						   CUPTI_ACTIVITY_KIND_MEMCPY,
						   CUPTI_ACTIVITY_KIND_MEMCPY2,
						   CUPTI_ACTIVITY_KIND_MEMSET,
						   CUPTI_ACTIVITY_KIND_DRIVER,
						   KERNEL};
	void *real = dlopen(REAL_CUPTI, RTLD_NOW | RTLD_LOCAL);
	ck_assert_msg(real, "%s", dlerror());
	__typeof__(cuptiActivityGetNextRecord) *real_next =
		dlsym(real, "cuptiActivityGetNextRecord");
	client_start(releases[CUDA_VERSION < 13000 ? 0 : CUDA_VERSION < 13010 ? 1 : 2].file);
	ck_assert_ptr_ne(real_next, CUPTI(cuptiActivityGetNextRecord));

	CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_DRIVER);
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		submit((struct work){.kind = kinds[i], .start_ns = 1, .end_ns = 2});
	if (_i) {
		submit((struct work){.kind = (CUpti_ActivityKind)9999});
		launch("hidden", 3);
	}
	flush(0);

	const struct delivery *buffer = &client.deliveries[0];
	CUpti_Activity *ours = NULL, *theirs = NULL;
	for (size_t i = 0; i < 2 + ARRAY_LENGTH(kinds); i++) {
		ck_assert_int_eq(real_next(buffer->data, buffer->used, &theirs), 0);
		ck_assert_int_eq(
			CUPTI(cuptiActivityGetNextRecord)(buffer->data, buffer->used, &ours), 0);
		ck_assert_ptr_eq(ours, theirs);
		ck_assert_int_eq(ours->kind, i < 2 ? CUPTI_ACTIVITY_KIND_DEVICE : kinds[i - 2]);
	}
	int end = _i ? 21 : 12;
	ck_assert_int_eq(real_next(buffer->data, buffer->used, &theirs), end);
	ck_assert_int_eq(CUPTI(cuptiActivityGetNextRecord)(buffer->data, buffer->used, &ours), end);
}
END_TEST
#endif

void unit_add_tests(TCase *tests)
{
	const int all = ARRAY_LENGTH(releases);
	tcase_add_loop_test(tests, records_have_the_sizes_of_their_release, 0, all);
	tcase_add_loop_test(tests, with_no_driver_enabling_fails_as_its_release_does, 0, all);
	tcase_add_loop_test(tests,
			    buffers_are_asked_for_on_the_launching_thread_and_per_thread_from_13, 0,
			    all);
	tcase_add_test(tests, the_worker_delivers_full_buffers_and_no_others);
	tcase_add_test(tests, a_buffer_with_unfinished_work_is_held_back_while_later_ones_come);
	tcase_add_loop_test(tests, a_forced_flush_delivers_unfinished_work_with_no_end, 0, 2);
	tcase_add_test(tests, after_an_unload_a_new_name_has_the_address_of_an_old_one);
	tcase_add_test(tests, reading_the_dropped_count_resets_it);
	tcase_add_test(tests, a_second_subscriber_gets_39_until_the_first_leaves);
	tcase_add_test(tests, a_disabled_kind_gives_no_records_and_graph_trace_hides_graph_kernels);
	tcase_add_loop_test(tests, only_chosen_driver_calls_are_traced_with_the_chosen_thread_ids,
			    0, 2);
	tcase_add_test(tests, visible_devices_are_numbered_in_the_order_of_their_list);
	tcase_add_test_raise_signal(tests, a_context_on_an_unused_device_is_a_misuse, SIGABRT);
	tcase_add_loop_test(tests, correlation_ids_are_0_unless_a_call_is_traced, 0, 2);
	tcase_add_loop_test(tests, both_timestamps_follow_a_registered_clock_or_that_of_wsl, 0, 2);
	tcase_add_test_raise_signal(tests, a_call_while_another_thread_finalizes_is_a_misuse,
				    SIGABRT);
#ifdef REAL_CUPTI
	tcase_add_loop_test(tests, the_real_library_walks_its_buffers_in_the_same_way, 0, 2);
#endif
}
