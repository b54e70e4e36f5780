/* The job, rank and labels of this process, from the environment and from the C API. */
#pragma once

#include <stdbool.h>

#include "proto/ingest.pb-c.h"
#include "proto/wire/limits.h"

struct label {
	/* It was set through the C API, which outranks the environment. */
	bool chosen;
	char key[LIMIT_TEXT_BYTES + 1];
	char value[LIMIT_TEXT_BYTES + 1];
};

/*
 * A zeroed struct is an empty identity. The job and the rank are chosen in the same way as a label.
 */
struct identity {
	bool job_chosen;
	bool rank_chosen;
	bool has_rank;
	uint32_t rank;
	char job[LIMIT_TEXT_BYTES + 1];
	size_t label_count;
	struct label labels[LIMIT_LABELS];
};

/* Replaces all that was not chosen. A value that cannot be used is logged and passed over. */
void identity_load_environment(struct identity *identity);

/*
 * Each setter returns 1 if the identity changed, 0 if it did not, or -E2BIG. A NULL value removes
 * the label.
 */
int identity_set_job(struct identity *identity, const char *job);
int identity_set_rank(struct identity *identity, uint32_t rank);
int identity_set_label(struct identity *identity, const char *key, const char *value);

/*
 * Returns a hello with room for a source id, or NULL if there is no memory. The caller frees it
 * with kprof__hello__free_unpacked.
 */
Kprof__Hello *identity_hello(const struct identity *identity);
