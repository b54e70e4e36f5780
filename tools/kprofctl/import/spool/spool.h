/*
 * What a file holds, kept on disk until all of it has proved valid. A reader of some format fills
 * it in any order, and the upload plays it back. It knows of neither formats nor sockets.
 */
#pragma once

#include "proto/model/shape.h"
#include "tools/kprofctl/import/io/input.h"
#include "tools/kprofctl/import/spool/spool_record.h"

#define SPOOL_PROCESSES_MAX 1024
#define SPOOL_DEVICES_MAX 16384
/* The records that each sorter of an import holds in memory. */
#define SPOOL_RUN_RECORDS 8192

struct spool;

struct spool_device {
	uint32_t process; /* that calls it by this ordinal; PROCESS_UNKNOWN: all do */
	uint32_t ordinal;
	char name[LIMIT_TEXT_BYTES + 1];
	char uuid[LIMIT_TEXT_BYTES + 1];
	Kprof__DeviceLimits limits;
};

/* What a file says of one process. Numbers may be VALUE_UNKNOWN, and empty text is not known. */
struct spool_process {
	uint32_t id; /* as in its records */
	uint64_t pid;
	/* Where these two are not known, the file's hold. */
	uint64_t rank;
	char host[LIMIT_TEXT_BYTES + 1];
	/* Launches of CUDA graphs whose kernels the file does not have, and when the last ended. */
	uint64_t opaque_graph_launches;
	uint64_t opaque_graphs_end_ns; /* from the file's origin */
};

/* What a file says of itself. A reader may learn it at any time. Empty text is not known. */
struct spool_facts {
	uint8_t digest[INPUT_DIGEST_BYTES];
	uint64_t origin_ns; /* since the Unix epoch; at most LIMIT_TIME_NS */
	bool zero_start_is_missing;
	bool has_rank;
	uint32_t rank;
	char host[LIMIT_TEXT_BYTES + 1];
	/* A constant text, for a file with no GPU work: how its profiler is made to record some. */
	const char *gpu_advice;
};

/* What records are called. Any bytes may stand in the name, and none make it "(unnamed)". */
struct spool_signature {
	Kprof__Kind kind;
	const char *category; /* ranges only; otherwise NULL */
	const uint8_t *name;
	size_t name_bytes;
	struct shape shape;
};

/* NULL: out of memory. */
struct spool *spool_new(void);
struct spool_facts *spool_facts(struct spool *spool);
/* Finds or makes it. The spool owns *out. -E2BIG: more than SPOOL_PROCESSES_MAX processes. */
int spool_process(struct spool *spool, uint32_t id, struct spool_process **out);
/* The graph launches of all processes that come without their kernels. */
uint64_t spool_opaque_graph_launches(const struct spool *spool);

/* Sets the limit at that offset in Kprof__DeviceLimits, to a number of 32 bits or VALUE_UNKNOWN. */
void spool_set_limit(struct spool_device *device, size_t offset, uint64_t value);
/* Copies it. One whose ordinal is out of range, or past SPOOL_DEVICES_MAX, stays unknown. */
int spool_add_device(struct spool *spool, const struct spool_device *device);
/* The last that was added for that process and ordinal, or NULL. */
struct spool_device *spool_find_device(struct spool *spool, uint32_t process, uint32_t ordinal);

/* Sets a grid or a block, if all three numbers are known and fit. */
void spool_set_dimensions(uint32_t to[3], const uint64_t from[3]);
/* The number is never 0. A text over its limit gets VALUE_UNKNOWN, and its records are lost. */
int spool_signature(struct spool *spool, const struct spool_signature *signature, uint64_t *number);
/* -E2BIG: more than SPOOL_PROCESSES_MAX processes. */
int spool_add(struct spool *spool, const struct spool_record *record);
uint64_t spool_record_count(const struct spool *spool);
/* Puts a failure of the spool in words, and returns it. */
int spool_explain(int rc, struct failure *failure);

/*
 * Once only. Rows come by process, and within one by family, in an order that depends on nothing
 * but the file: an import that resumes has to make the same batches again.
 */
int spool_play(struct spool *spool, struct row_sink sink);
/* The signature borrows from the spool until the next call. */
int spool_find_signature(struct spool *spool, uint64_t number, struct spool_signature *signature);
void spool_free(struct spool *spool);
