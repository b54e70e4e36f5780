#include "tests/standin/player/takeover.h"

#include "proto/array.h"
#include "proto/clock.h"
#include "tests/standin/gpu.h"
#include "tests/standin/player/profiler.h"

#include <cupti.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define BUFFER_BYTES (64 * 1024)
#define CUPTI(function) ((__typeof__(function) *)dlsym(library, #function))

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
					   CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
					   CUPTI_ACTIVITY_KIND_DRIVER};

static void *library;
static atomic_ulong kernel_count;

static void check(const struct step *step, CUptiResult result)
{
	const char *name = "an unknown error";
	if (result == CUPTI_SUCCESS)
		return;
	CUPTI(cuptiGetResultString)(result, &name);
	step_fail(step, "the program's own profiler failed", name);
}

static void request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*buffer = calloc(1, BUFFER_BYTES);
	*size = BUFFER_BYTES;
	*max_records = 0;
}

/* Frees every buffer that it is given, whoever allocated it. */
static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	(void)context;
	(void)stream;
	(void)size;
	CUpti_Activity *record = NULL;
	uint32_t version;
	CUPTI(cuptiGetVersion)(&version);
	while (CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record) == CUPTI_SUCCESS) {
		kernel_count += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
		if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE && version >= 130000)
			free((char *)((CUpti_ActivityDevice5 *)record)->name);
	}
	free(buffer);
}

void play_takeover(const struct step *step)
{
	library = profiler_find_cupti(step);
	play_subscribe(step);
	check(step, CUPTI(cuptiActivityRegisterCallbacks)(request, complete));
	check(step, CUPTI(cuptiActivityRegisterTimestampCallback)(clock_steady_ns));
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		check(step, CUPTI(cuptiActivityEnable)(kinds[i]));
}

void play_release(const struct step *step)
{
	CUPTI(standin_cupti_announce)(true);
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		check(step, CUPTI(cuptiActivityDisable)(kinds[i]));
	CUPTI(standin_cupti_announce)(false);
	check(step, CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	printf("profiler saw %lu kernels\n", atomic_exchange(&kernel_count, 0));
	fflush(stdout);
}
