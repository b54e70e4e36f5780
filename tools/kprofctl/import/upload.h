/* Sends a spool to a daemon, as one source for each process in it. */
#pragma once

#include <inttypes.h>

#include "tools/kprofctl/import/spool/spool.h"

/* Takes a count, and the ending that makes the noun plural. */
#define UPLOAD_OPAQUE_GRAPHS                                                                     \
	"the kernels of %" PRIu64 " CUDA graph launch%s are missing, as Nsight Systems records " \
	"them only with --cuda-graph-trace=node"

enum upload_result {
	UPLOAD_NEW,
	UPLOAD_RESUMED, /* the daemon had a part of it */
	UPLOAD_REPEAT,  /* the daemon had all of it */
};

/* A source that is now on the daemon's disk. The counts are the file's, whoever sent them. */
struct uploaded_source {
	enum upload_result result;
	/* With the rank and the host of the file where it has none of its own. */
	struct spool_process process;
	char job[LIMIT_TEXT_BYTES + 1]; /* as stored */
	uint64_t records[KIND_COUNT];
	uint64_t losses[LOSS_CAUSE_COUNT];
	/* The earliest start and the latest end. from_ns is VALUE_UNKNOWN if there is no record. */
	uint64_t from_ns;
	uint64_t to_ns;
};

struct upload_options {
	const char *dir; /* of the daemon's sockets */
	/* Valid UTF-8, within LIMIT_TEXT_BYTES. */
	const char *job;
	const char *program;
	/* Is told now and then how many of the spool's records have been passed on. */
	void (*advanced)(void *context, uint64_t records);
	void (*stored)(void *context, const struct uploaded_source *source);
	void *context;
};

/* Uses up the spool. After a failure, a later upload of the same file goes on from there. */
int upload_spool(struct spool *spool, const struct upload_options *options,
		 struct failure *failure);
