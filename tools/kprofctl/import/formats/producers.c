/* Lists what only one profiler writes. The JSON keys of that sort are in kineto_keys.c. */
#include "tools/kprofctl/import/formats/producers.h"

#include <assert.h>
#include <ctype.h>

#include "proto/util/array.h"

struct sign {
	const char *text;
	enum producer producer;
};

enum producer producer_of_start(const uint8_t *start, size_t length)
{
	/* These are in logs, in the headings of CSV files, and in protobuf's strings. */
	static const struct sign signs[] = {
		{"== NVPROF is profiling", PRODUCER_NVPROF},
		{"== Profiling application:", PRODUCER_NVPROF},
		{"== Profiling result:", PRODUCER_NVPROF},
		{"KernelName", PRODUCER_ROCM},
		{"Dispatch_Id", PRODUCER_ROCM},
		{"Dispatch_ID", PRODUCER_ROCM},
		{"TotalDurationNs", PRODUCER_ROCM},
		{"Accelerator Core", PRODUCER_ASCEND},
		{"Task Duration(us)", PRODUCER_ASCEND},
		{"/host:", PRODUCER_XLA},
		{"/device:", PRODUCER_XLA},
		{"brain.Event:", PRODUCER_TENSORFLOW},
	};
	/* JSON, in any encoding, is judged by its keys, since its strings may hold anything. */
	size_t at = 0;
	while (at < length && (isspace(start[at]) || !start[at] || start[at] >= 0xbb))
		at++;
	if (at < length && (start[at] == '{' || start[at] == '[') && !memchr(start, 0x12, length))
		return PRODUCER_NONE;
	for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
		if (memmem(start, length, signs[i].text, strlen(signs[i].text)))
			return signs[i].producer;
	return PRODUCER_NONE;
}

enum producer producer_of_tables(const struct sqlite_input *database)
{
	static const struct sign signs[] = {
		{"StringTable", PRODUCER_NVPROF},
		{"CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", PRODUCER_NVPROF},
		{"rocpd_*", PRODUCER_ROCM},
		{"STRING_IDS", PRODUCER_ASCEND},
		{"COMPUTE_TASK_INFO", PRODUCER_ASCEND},
		{"CANN_API", PRODUCER_ASCEND},
	};
	enum producer producer = PRODUCER_NONE;
	sqlite3_stmt *query;
	if (sqlite3_prepare_v2(database->db, "SELECT 1 FROM sqlite_master WHERE name GLOB ?", -1,
			       &query, NULL) != SQLITE_OK)
		return producer;
	for (size_t i = 0; producer == PRODUCER_NONE && i < ARRAY_LENGTH(signs); i++) {
		sqlite3_bind_text(query, 1, signs[i].text, -1, SQLITE_STATIC);
		if (sqlite3_step(query) == SQLITE_ROW)
			producer = signs[i].producer;
		sqlite3_reset(query);
	}
	sqlite3_finalize(query);
	return producer;
}

/* A sign that ends with * stands for every text that starts so. */
static enum producer find_sign(const struct sign *signs, size_t count, struct json_value value)
{
	for (size_t i = 0; i < count; i++) {
		size_t length = strcspn(signs[i].text, "*");
		bool fits = signs[i].text[length] ? value.length >= length : value.length == length;
		if (fits && memcmp(value.text, signs[i].text, length) == 0)
			return signs[i].producer;
	}
	return PRODUCER_NONE;
}

enum producer producer_of_category(struct json_value category)
{
	static const struct sign signs[] = {
		{"Session", PRODUCER_ONNX_RUNTIME},    {"Node", PRODUCER_ONNX_RUNTIME},
		{"async_npu", PRODUCER_ASCEND},        {"HostToDevice", PRODUCER_ASCEND},
		{"async_task_queue", PRODUCER_ASCEND}, {"Op", PRODUCER_TENSORFLOW},
	};
	return find_sign(signs, ARRAY_LENGTH(signs), category);
}

enum producer producer_of_track(struct json_value name)
{
	static const struct sign signs[] = {
		{"Ascend Hardware*", PRODUCER_ASCEND},
		{"CANN", PRODUCER_ASCEND},
		{"CPU HIP API", PRODUCER_ROCM},
		{"CPU HSA API", PRODUCER_ROCM},
		{"/job:*", PRODUCER_TENSORFLOW},
		{"/device:*", PRODUCER_XLA},
		{"/host:*", PRODUCER_XLA},
		{"XLA Ops", PRODUCER_XLA},
		{"XLA Modules", PRODUCER_XLA},
		{"TensorFlow Ops", PRODUCER_XLA},
	};
	return find_sign(signs, ARRAY_LENGTH(signs), name);
}

#define USE_NSYS "; profile with kprofctl run or Nsight Systems instead"

int producer_refuse(enum producer producer, struct failure *failure)
{
	static const char *const texts[] = {
		[PRODUCER_ASCEND] = "a profile of Huawei Ascend's tools (torch_npu, msprof), which "
				    "kprof does not read",
		[PRODUCER_NVPROF] = "a profile of nvprof, which kprof does not read" USE_NSYS,
		[PRODUCER_ONNX_RUNTIME] =
			"a profile of ONNX Runtime, which kprof does not read" USE_NSYS,
		[PRODUCER_PADDLE] = "a trace of Paddle with no kernel, operator or launch call",
		[PRODUCER_PROTON] = "a profile of Triton's Proton with no timeline of kernels; "
				    "profile with data=\"trace\" and no instrumentation",
		[PRODUCER_ROCM] =
			"a profile of ROCm's tools (rocprof, rocprofv3, rpd), which kprof "
			"does not read; it reads torch.profiler's traces of AMD GPUs",
		[PRODUCER_TENSORFLOW] =
			"a profile of TensorFlow, which kprof does not read" USE_NSYS,
		[PRODUCER_XLA] =
			"a profile of XLA (JAX, TensorFlow), which kprof does not read" USE_NSYS,
	};
	assert(producer != PRODUCER_NONE);
	return failure_set(failure, INPUT_NOT_A_TRACE, "%s", texts[producer]);
}
