/* Recognises the files of other profilers, so that a refusal can name them. */
#pragma once

#include "tools/kprofctl/import/io/sqlite_input.h"
#include "tools/kprofctl/import/json/json_value.h"

enum producer {
	PRODUCER_NONE,
	PRODUCER_ASCEND,
	PRODUCER_NVPROF,
	PRODUCER_ONNX_RUNTIME,
	PRODUCER_PADDLE,
	PRODUCER_PROTON,
	PRODUCER_ROCM,
	PRODUCER_TENSORFLOW,
	PRODUCER_XLA,
};

/* Each of these four returns the producer that its argument points to, or PRODUCER_NONE. */
enum producer producer_of_start(const uint8_t *start, size_t length);
enum producer producer_of_tables(const struct sqlite_input *database);
enum producer producer_of_category(struct json_value category);
/* The name is that of a process or a thread, from a Chrome trace's metadata event. */
enum producer producer_of_track(struct json_value name);

/* Records in `failure` whose file it is, and what to do. Returns INPUT_NOT_A_TRACE. */
int producer_refuse(enum producer producer, struct failure *failure);
