/*
 * Makes the ids by which the daemon recognises an imported process. Stores remember them, so a
 * change in how they are made would have old imports counted twice. All include the user.
 *
 * A file id covers the file's bytes, and is the source's id, as in release 0.1.0. A content id
 * covers the process's records, so it is equal in a rank's own file and in a merged one.
 */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/util/hash.h"
#include "tools/kprofctl/import/spool/spool.h"

#define SOURCE_IDS_MAX (2 * SPOOL_PROCESSES_MAX + 4)

struct source_ids {
	size_t count;
	XXH128_canonical_t ids[SOURCE_IDS_MAX];
	ProtobufCBinaryData fields[SOURCE_IDS_MAX];
};

/*
 * Sets the ids of a hello, which then borrows `ids`. `given_rank` is a rank from outside the file,
 * or VALUE_UNKNOWN. The process has the file's rank and host, if it has none of its own.
 */
void source_ids_set(struct source_ids *ids, struct spool *spool,
		    const struct spool_process *process, uint64_t given_rank, Kprof__Hello *hello);
