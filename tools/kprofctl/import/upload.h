/* Sends a spool to a daemon, as one source for each process in it. */
#pragma once

#include <inttypes.h>

#include "tools/kprofctl/import/spool/spool.h"

/* This format takes a count, and the ending that makes "launch" plural. */
#define UPLOAD_OPAQUE_GRAPHS                                                                     \
	"the kernels of %" PRIu64 " CUDA graph launch%s are missing, as Nsight Systems records " \
	"them only with --cuda-graph-trace=node"

#define UPLOAD_MIXED_PIDS                                                                          \
	"one GPU's events have several pids that name no rank, so GPUs of merged ranks may count " \
	"as one; import each rank's own file"

/* This format takes the profiler's own words. */
#define UPLOAD_DECLARED_LOSS "the profiler reported \"%s\""

/*
 * The spool's records differ from those of release 0.1.0, and the daemon has a source of that
 * release for the file, or is that release. Nothing was stored: the file has to be read as it did.
 */
#define UPLOAD_NEEDS_FIRST_RELEASE (-EILSEQ)

enum upload_result {
	UPLOAD_NEW,
	UPLOAD_RESUMED, /* the daemon had a part of it */
	UPLOAD_REPEAT,  /* the daemon had all of it */
};

/* Describes a source that is now stored. The counts cover the file, with any earlier import. */
struct uploaded_source {
	enum upload_result result;
	/* It is stored as release 0.1.0 did it, which took no ranks from names. */
	bool by_file_id;
	/* The file's rank and host are filled in if the process has none of its own. */
	struct spool_process process;
	char job[LIMIT_TEXT_BYTES + 1]; /* as stored */
	uint64_t records[KIND_COUNT];
	uint64_t losses[LOSS_CAUSE_COUNT];
	/* The earliest start and the latest end. from_ns is VALUE_UNKNOWN if there is no record. */
	uint64_t from_ns;
	uint64_t to_ns;
	/* This says how many of its kernels have impossible times, or is "". */
	char overlong[256];
};

struct upload_options {
	const char *dir; /* of the daemon's sockets */
	/* Both names must be valid UTF-8 of at most LIMIT_TEXT_BYTES. */
	const char *job;
	const char *program;
	/* The user chose the job, so equal records of other jobs are no repeats. */
	bool job_is_named;
	/* Every source gets this rank, unless it is VALUE_UNKNOWN. */
	uint64_t rank;
	/* `advanced` gets the number of records done so far, and `stored` each finished source. */
	void (*advanced)(void *context, uint64_t records);
	void (*stored)(void *context, const struct uploaded_source *source);
	void *context;
};

/*
 * Sends the spool, which can only be freed afterwards. Returns 0, or a negative errno with the
 * cause in `failure`. A later upload of the same file resumes where this one failed.
 */
int upload_spool(struct spool *spool, const struct upload_options *options,
		 struct failure *failure);
