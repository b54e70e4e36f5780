/* Acts as a CUPTI client that keeps every buffer, for the tests of the stand-in. */
#include "tests/unit/standin/client.h"

#include "proto/util/array.h"

#include <check.h>
#include <stdio.h>
#include <stdlib.h>

struct client client;

static void request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*buffer = malloc(CLIENT_BUFFER_BYTES);
	*size = CLIENT_BUFFER_BYTES;
	*max_records = 0;
	client.requests++;
	client.requester = pthread_self();
}

static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	(void)context, (void)stream, (void)size;
	pthread_mutex_lock(&lock);
	if (client.delivery_count == ARRAY_LENGTH(client.deliveries))
		abort();
	client.deliveries[client.delivery_count] = (struct delivery){buffer, used, pthread_self()};
	client.delivery_count++;
	pthread_mutex_unlock(&lock);
}

void client_load(const char *release)
{
	char path[4096];
	snprintf(path, sizeof(path), STANDIN_FOLDER "/%s", release);
	client.cupti = dlopen(path, RTLD_NOW);
	ck_assert_msg(client.cupti, "%s", dlerror());
}

void client_start(const char *release)
{
	static const CUpti_ActivityKind kinds[] = {
		CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
		CUPTI_ACTIVITY_KIND_MEMSET};
	client_load(release);
	client.driver = dlopen(STANDIN_FOLDER "/driver/libcuda.so.1", RTLD_NOW);
	ck_assert_msg(client.driver, "%s", dlerror());
	client.gpu = dlsym(client.driver, "standin_gpu");

	ck_assert_int_eq(CUPTI(cuptiActivityRegisterCallbacks)(request, complete), CUPTI_SUCCESS);
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		ck_assert_int_eq(CUPTI(cuptiActivityEnable)(kinds[i]), CUPTI_SUCCESS);
	ck_assert_int_eq(DRIVER(cuInit)(0), CUDA_SUCCESS);
}

size_t client_records(CUpti_ActivityKind kind, const void **records, size_t capacity)
{
	size_t count = 0;
	for (size_t i = 0; i < client.delivery_count; i++) {
		const struct delivery *buffer = &client.deliveries[i];
		CUpti_Activity *record = NULL;
		while (!CUPTI(cuptiActivityGetNextRecord)(buffer->data, buffer->used, &record)) {
			if (record->kind == kind && count < capacity)
				records[count] = record;
			count += record->kind == kind;
		}
	}
	return count;
}
