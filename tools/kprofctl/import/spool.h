/*
 * What a file holds, kept on disk until all of it has proved valid. A reader of some format fills
 * it in any order, and the upload plays it back. It knows of neither formats nor sockets.
 */
#pragma once

#include "proto/shape.h"
#include "tools/kprofctl/import/input.h"
#include "tools/kprofctl/import/spool_record.h"

#define SPOOL_PROCESSES_MAX 1024
/* The records that each sorter of an import holds in memory. */
#define SPOOL_RUN_RECORDS 8192

struct spool;

struct spool_device {
	char name[LIMIT_TEXT_BYTES + 1];
	Kprof__DeviceLimits limits;
};

/* What a file says of itself. A reader may learn it at any time. Empty text is not known. */
struct spool_facts {
	uint8_t digest[INPUT_DIGEST_BYTES];
	uint64_t origin_ns; /* since the Unix epoch; at most LIMIT_TIME_NS */
	bool zero_start_is_missing;
	bool has_rank;
	uint32_t rank;
	char host[LIMIT_TEXT_BYTES + 1];
	/* From malloc, and owned by the spool. */
	struct spool_device *devices[LIMIT_DEVICES];
};

/* What records are called. Any bytes may stand in the name. */
struct spool_label {
	Kprof__Kind kind;
	const char *category; /* ranges only; otherwise NULL */
	const uint8_t *name;
	size_t name_bytes;
	struct shape shape;
};

/* NULL: out of memory. */
struct spool *spool_new(void);
struct spool_facts *spool_facts(struct spool *spool);
/* The number is never 0. A text over its limit gets VALUE_UNKNOWN, and its records are lost. */
int spool_label(struct spool *spool, const struct spool_label *label, uint64_t *number);
/* -E2BIG: more than SPOOL_PROCESSES_MAX processes. */
int spool_add(struct spool *spool, const struct spool_record *record);
uint64_t spool_record_count(const struct spool *spool);
/* Puts a failure of the spool in words, and returns it. */
int spool_explain(int rc, struct problem *problem);

/*
 * Once only. Rows come by process, and within one by family, in an order that depends on nothing
 * but the file: an import that resumes has to make the same batches again.
 */
int spool_play(struct spool *spool, struct row_sink sink);
/* The label borrows from the spool until the next call. */
int spool_find_label(struct spool *spool, uint64_t number, struct spool_label *label);
void spool_free(struct spool *spool);
