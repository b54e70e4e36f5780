/* Finds libcupti at run time. A process must never come to use two copies of it. */
#pragma once

#include <cupti.h>
#include <stddef.h>

#include "proto/cupti/search.h"

#define CUPTI_FUNCTIONS(X)                   \
	X(cuptiActivityDisable)              \
	X(cuptiActivityEnable)               \
	X(cuptiActivityFlushAll)             \
	X(cuptiActivityGetNextRecord)        \
	X(cuptiActivityGetNumDroppedRecords) \
	X(cuptiActivityRegisterCallbacks)    \
	X(cuptiActivitySetAttribute)         \
	X(cuptiGetResultString)              \
	X(cuptiGetTimestamp)                 \
	X(cuptiGetVersion)                   \
	X(cuptiSetThreadIdType)              \
	X(cuptiSubscribe)                    \
	X(cuptiUnsubscribe)

/* Each of these is NULL if the driver lacks it. */
#define DRIVER_FUNCTIONS(X)     \
	X(cuDeviceGet)          \
	X(cuDeviceGetAttribute) \
	X(cuDeviceGetCount)     \
	X(cuDriverGetVersion)

/* cuptiGetVersion gives these numbers for the first release of each major version. */
#define LIBRARY_VERSION_12 18
#define LIBRARY_VERSION_13 130000
#define LIBRARY_VERSION_14 140000

struct library {
	/* This is what dlopen returned for libcupti. */
	void *handle;
	uint32_t version;
	/* These are libcuda's handle and its release, such as 580.65.06, or "" if unknown. */
	void *driver;
	char driver_release[DRIVER_RELEASE_BYTES];
#define DECLARE(name) __typeof__(name) *(name);
	CUPTI_FUNCTIONS(DECLARE)
	DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
	/* This is NULL before CUPTI 12.6. */
	CUptiResult (*cuptiActivityEnableDriverApi)(CUpti_CallbackId call, uint8_t enable);
	/* Tracing can do without these two, and then takes CUPTI's defaults to be in force. */
	__typeof__(cuptiActivityGetAttribute) *cuptiActivityGetAttribute;
	__typeof__(cuptiGetThreadIdType) *cuptiGetThreadIdType;
};

/*
 * Loads the driver and CUPTI, which then stay loaded. A failure is explained in `reason`. The
 * driver must not be called inside InitializeInjection, where it is known to be a real one anyway.
 */
int library_load(struct library *library, bool may_call_driver, char *reason, size_t reason_bytes);
