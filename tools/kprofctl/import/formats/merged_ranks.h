/*
 * Tells apart the ranks of a merged trace. A merging tool turns each pid into a text that names the
 * rank, such as SGLang's "[TP01-PP00] 4000". Each such label becomes one process.
 */
#pragma once

#include "tools/kprofctl/import/formats/rank_tag.h"
#include "tools/kprofctl/import/json/json_value.h"
#include "tools/kprofctl/import/spool/spool.h"

struct merged_label {
	uint64_t hash; /* equal for the pids of one rank */
	struct rank_tag tag;
	uint64_t pid; /* as the rank's own file had it, or VALUE_UNKNOWN */
};

/* A zeroed one has no ranks. */
struct merged_ranks {
	size_t count;
	size_t capacity;
	struct merged_rank {
		struct merged_label label;
		struct spool_process *process;
	} * ranks;
};

/* Returns whether an event's pid has a label, and then sets *label. */
bool merged_label_parse(struct json_value pid, struct merged_label *label);

/*
 * Sets *id to the process of that label, which is added to the spool if it is new. The pid of a
 * host event becomes the process's. Returns 0 or a negative errno.
 */
int merged_ranks_find(struct merged_ranks *merged, struct spool *spool,
		      const struct merged_label *label, bool on_host, uint32_t *id);

/* Gives the processes their ranks, once all labels are known. */
void merged_ranks_number(const struct merged_ranks *merged);
void merged_ranks_release(struct merged_ranks *merged);
