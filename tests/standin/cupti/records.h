/* Activity records, laid out as the release has them. */
#pragma once

#include "tests/standin/gpu.h"

#define RECORD_MAX_BYTES 256

union record {
	CUpti_ActivityKind kind;
	CUpti_ActivityKernel9 kernel;
	CUpti_ActivityMemcpy5 copy;
	CUpti_ActivityMemcpyPtoP4 peer_copy;
	CUpti_ActivityMemset4 fill;
	CUpti_ActivityAPI call;
	CUpti_ActivityExternalCorrelation external;
	CUpti_ActivityDevice5 device;
	uint8_t bytes[RECORD_MAX_BYTES];
};

/* 0 for a kind that the stand-in does not know. */
size_t record_bytes(CUpti_ActivityKind kind);
/* Whether records of this kind are calls on the host, and not work on the GPU. */
bool record_is_call(CUpti_ActivityKind kind);
void record_from_work(union record *record, const struct work *work, uint32_t thread);
void record_from_device(union record *record, const struct gpu *gpu, const struct device *device);
/* For a record of GPU work, in place. */
void record_set_times(void *record, uint64_t start_ns, uint64_t end_ns);
