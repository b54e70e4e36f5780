#include "tests/standin/player/profiler.h"

#include "proto/array.h"
#include "proto/clock.h"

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
static CUpti_SubscriberHandle subscriber;
static atomic_ulong kernel_count;

void play_load(const struct step *step)
{
	library = dlopen(step_text(step, "path") ?: "", RTLD_NOW | RTLD_LOCAL);
	if (!library)
		step_fail(step, "cannot load", dlerror());
}

static void find_library(const struct step *step)
{
	library = library ?: dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
	library = library ?: dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);
	if (!library)
		step_fail(step, "no CUPTI is loaded", "use load first");
}

static void check(const struct step *step, CUptiResult result)
{
	const char *name = "an unknown error";
	if (result == CUPTI_SUCCESS)
		return;
	CUPTI(cuptiGetResultString)(result, &name);
	step_fail(step, "the program's own profiler failed", name);
}

void play_subscribe(const struct step *step)
{
	find_library(step);
	if (!subscriber)
		check(step, CUPTI(cuptiSubscribe)(&subscriber, NULL, NULL));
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
	play_subscribe(step);
	check(step, CUPTI(cuptiActivityRegisterCallbacks)(request, complete));
	check(step, CUPTI(cuptiActivityRegisterTimestampCallback)(clock_steady_ns));
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		check(step, CUPTI(cuptiActivityEnable)(kinds[i]));
}

void play_release(const struct step *step)
{
	find_library(step);
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		check(step, CUPTI(cuptiActivityDisable)(kinds[i]));
	check(step, CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	printf("profiler saw %lu kernels\n", atomic_exchange(&kernel_count, 0));
	fflush(stdout);
}
