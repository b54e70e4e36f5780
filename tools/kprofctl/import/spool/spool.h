/*
 * A spool keeps a file's content on disk until all of it has proved valid. The reader of a format
 * adds records unsorted, and the upload plays them back sorted. The spool knows nothing about
 * formats or sockets.
 */
#pragma once

#include "proto/model/shape.h"
#include "tools/kprofctl/import/io/input.h"
#include "tools/kprofctl/import/spool/passed_over.h"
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

/* Describes one process of the file. An unknown number is VALUE_UNKNOWN, and unknown text is "". */
struct spool_process {
	uint32_t id; /* as in its records */
	uint64_t pid;
	/* If the rank or the host is unknown, that of spool_facts is used. */
	uint64_t rank;
	char host[LIMIT_TEXT_BYTES + 1];
	/* Launches of CUDA graphs whose kernels the file does not have, and when the last ended. */
	uint64_t opaque_graph_launches;
	uint64_t opaque_graphs_end_ns; /* from the file's origin */
	/* In a merged trace, this is the rank that the process's own file has. */
	bool is_merged;
	uint64_t unmerged_rank;
	/* The spool sets these two. The sum is over hashes of the records, in any order. */
	bool has_gpu_records;
	uint64_t record_hash_sum[2];
};

/* Describes the file as a whole. A reader may set a field at any time. Unknown text is "". */
struct spool_facts {
	uint8_t digest[INPUT_DIGEST_BYTES];
	uint64_t origin_ns; /* since the Unix epoch; at most LIMIT_TIME_NS */
	bool zero_start_is_missing;
	/* One device's events have several pids that name no rank. */
	bool has_mixed_pids;
	bool has_rank;
	uint32_t rank;
	/* This is the number of ranks in the job. It is 0 or VALUE_UNKNOWN if it is not known. */
	uint64_t world_size;
	char host[LIMIT_TEXT_BYTES + 1];
	/* This constant text tells the user how to make the profiler record GPU activity. */
	const char *gpu_advice;
	bool is_export; /* kprofctl wrote it */
	bool is_merged; /* from the files of several ranks */

	/* Events of known kinds that kprof has no use for, and events that it does not know. */
	struct passed_over unused;
	struct passed_over unknown;
	/* One of the unknown events ran on a GPU, or may have. */
	bool unknown_on_gpu;
	/* Events that are not valid JSON, and what is wrong with the first. */
	uint64_t unreadable_events;
	char first_unreadable[256];
	/* The profiler's own words, if it says that it lost events. */
	char declared_loss[256];

	/*
	 * An import resumes by the number of its batch. So a reader that adds other records than
	 * release 0.1.0 did, or gives them to other processes, sets differs_from_first_release. And
	 * when as_first_release is set, it adds exactly those of 0.1.0.
	 */
	bool as_first_release;
	bool differs_from_first_release;
	/* Release 0.1.0 may have given records to these, besides the spool's processes. */
	uint32_t former_processes[SPOOL_PROCESSES_MAX];
	size_t former_process_count;
};

/*
 * Holds what many records share: kind, name and shape. The name may have any bytes, and an empty
 * one becomes "(unnamed)".
 */
struct spool_signature {
	Kprof__Kind kind;
	const char *category; /* of a range or a collective; otherwise NULL */
	const uint8_t *name;
	size_t name_bytes;
	struct shape shape;
};

/* A collective has no shape, so its signature keeps the communicator's size there. */
#define SPOOL_COLLECTIVE_RANKS(shape) ((shape).registers)

/* Returns an empty spool, or NULL if memory runs out. */
struct spool *spool_new(void);
struct spool_facts *spool_facts(struct spool *spool);

/*
 * Sets *out to the process with that id, and adds it if it is new. The spool owns it. Returns 0,
 * -ENOMEM, or -E2BIG beyond SPOOL_PROCESSES_MAX processes.
 */
int spool_process(struct spool *spool, uint32_t id, struct spool_process **out);

/* Returns the processes in the order in which they were added, and sets *count. */
struct spool_process *const *spool_processes(const struct spool *spool, size_t *count);

/* Keeps the start of the profiler's words as declared_loss, on one line and with no full stop. */
void spool_declare_loss(struct spool *spool, const char *text, size_t length);

/* Adds an id to former_processes, unless it is there. */
void spool_add_former_process(struct spool *spool, uint32_t id);

/* Returns the number of CUDA graph launches whose kernels the file does not have. */
uint64_t spool_opaque_graph_launches(const struct spool *spool);

/* Returns a constant text on why the file gives no GPU records, if it gives none. */
const char *spool_gpu_advice(const struct spool *spool);

/* Sets the limit at that offset in Kprof__DeviceLimits, to a number of 32 bits or VALUE_UNKNOWN. */
void spool_set_limit(struct spool_device *device, size_t offset, uint64_t value);

/*
 * Copies the device in. It is ignored if its ordinal is out of range, or if the spool has
 * SPOOL_DEVICES_MAX already. Returns 0 or -ENOMEM.
 */
int spool_add_device(struct spool *spool, const struct spool_device *device);

/* Returns the device that was added last for that process and ordinal, or NULL. */
struct spool_device *spool_find_device(struct spool *spool, uint32_t process, uint32_t ordinal);

/* Sets a grid or a block, if all three numbers are known and fit. */
void spool_set_dimensions(uint32_t to[3], const uint64_t from[3]);

/*
 * Stores a signature, and gives the record its number, which is never 0, and its hash. If a text is
 * over its limit, the number is VALUE_UNKNOWN, and the record counts as lost. Returns 0 or a
 * negative errno.
 */
int spool_signature(struct spool *spool, const struct spool_signature *signature,
		    struct spool_record *record);

/*
 * Copies a record in. Returns 0 or a negative errno, which is -E2BIG beyond SPOOL_PROCESSES_MAX
 * processes.
 */
int spool_add(struct spool *spool, const struct spool_record *record);
uint64_t spool_record_count(const struct spool *spool);

/* Describes the spool's error `rc` in `failure`, and returns it. */
int spool_explain(int rc, struct failure *failure);

/*
 * Passes every record to the sink, and may be called only once. Rows are sorted by process and then
 * by family. Their sequence depends only on the file, since an import that resumes has to make the
 * same batches again. Returns 0 or a negative errno.
 */
int spool_play(struct spool *spool, struct row_sink sink);

/*
 * Sets *signature to that of `number`. Its texts are valid until the next call. Returns 0 or a
 * negative errno.
 */
int spool_find_signature(struct spool *spool, uint64_t number, struct spool_signature *signature);
void spool_free(struct spool *spool);
