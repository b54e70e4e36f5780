/* Lets one observer follow what is added to the store. It is called on the writer thread. */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/store/write/store.h"
#include "proto/model/stats.h"
#include "proto/wire/job.h"

struct kernel_totals {
	uint64_t launches;
	uint64_t ns;
};

/* A place says where some records ran. */
struct place {
	bool imported;
	/* It is NULL if the records name no device. */
	const Kprof__Device *device;
	struct job job;
};

/*
 * What is told between `begin` and `commit` holds only once `commit` is called: another `begin`
 * means that it was rolled back. Each record is in exactly one committed call of `records`, and
 * each kernel later in one of `kernel`, unless it was cleared or damaged first. Arguments are
 * borrowed.
 */
struct store_observer {
	void (*begin)(void *context);
	void (*records)(void *context, bool imported, uint64_t stored,
			const uint64_t losses[LOSS_CAUSE_COUNT]);
	void (*kernel)(void *context, struct place place, uint64_t kernel_id, const char *name,
		       enum kernel_class class, struct kernel_totals totals);
	/* The GPU was busy for this long at times when it was not known to be busy before. */
	void (*busy)(void *context, struct place place, uint64_t ns);
	/* These steps were found. Their metrics are those of proto/model/steps.h. */
	void (*steps)(void *context, struct place place, const struct stats *steps);
	void (*commit)(void *context, uint64_t now_ns);
	void *context;
};

/* Sets the observer, which is borrowed and may be NULL. Call it between transactions. */
void store_observe(struct store *store, const struct store_observer *observer);

/* The rest is for the store itself. With no observer they do nothing. Errors stick in store->db. */

struct observation {
	const struct store_observer *observer;
	/* These fields cache the last look-up. No source has the id 0. */
	int64_t source;
	uint64_t ordinal;
	bool cleared;
	Kprof__Source *identity;
	Kprof__Device *device;
};

void observe_begin(struct store *store);
void observe_batch(struct store *store, const struct identity *identity, const struct batch *batch);
void observe_kernel(struct store *store, int64_t source, uint64_t ordinal, uint64_t kernel_id,
		    const char *name, enum kernel_class class, struct kernel_totals totals);
void observe_busy(struct store *store, int64_t source, uint64_t ordinal, uint64_t ns);
/* The block's steps must be those of one device. */
void observe_steps(struct store *store, int64_t source, const struct block *block);
void observe_commit(struct store *store);
