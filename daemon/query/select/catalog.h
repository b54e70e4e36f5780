/*
 * The sources and names that one answer has met, read from the store on first use and judged
 * against its selection. It also keeps the answer's memory within a bound.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/query/select/selection.h"
#include "proto/util/hash.h"

/* For one answer, and for all of a user's together. */
#define CATALOG_MAX_BYTES ((size_t)1 << 30)
/* One who goes through records lets go of what was met before, once it has grown by this. */
#define CATALOG_KEPT_BYTES (16U << 20)

struct known_device {
	Kprof__Device facts;
	bool selected;
	/* The same for all sources' entries of one GPU. */
	const struct known_device *canonical;
	const struct known_source *source;
	UT_hash_handle hh;
};

struct known_source {
	/* Only its id is kept if it is not selected. */
	struct stored_source stored;
	bool selected;
	/* Where its records are selected: the window, or the parts of it that lie in the spans. */
	size_t window_count;
	struct window *windows;
	struct known_device *devices;
	/* For the answer's own use. */
	bool counted;
	UT_hash_handle hh;
};

struct known_name {
	int64_t id;
	bool selected;
	enum kernel_class class;
	/* Its texts are there only if it is selected or a range. */
	Kprof__Kernel kernel;
	/* NULL until catalog_base_name has been called. */
	const char *base;
	UT_hash_handle hh;
};

/* Start with the first four fields set. What it hands out lives as long as it does. */
struct catalog {
	struct snapshot *snapshot;
	const struct selection *selection;
	struct failure *failure;
	/* The sum of `bytes` over the catalogs of the same user. May be NULL. */
	atomic_size_t *user_bytes;
	struct known_source *sources;
	struct known_name *names;
	struct interned *interned;
	size_t bytes;
};

void catalog_release(struct catalog *catalog);
/* Frees the names and all interned bytes, and keeps the sources with their devices. */
void catalog_forget_names(struct catalog *catalog);
/*
 * Counts memory that the answer is about to use. -E2BIG: it is too much. -EAGAIN: it is, beside the
 * user's other answers.
 */
int catalog_count_memory(struct catalog *catalog, size_t bytes);

/* These two need an open snapshot. */
int catalog_source(struct catalog *catalog, int64_t id, struct known_source **source);
int catalog_name(struct catalog *catalog, int64_t id, struct known_name **name);

/* Takes over a source from another store, also after a failure. Its id must be a new one. */
int catalog_add_source(struct catalog *catalog, struct stored_source *stored,
		       struct known_source **source);
/* An empty entry with a new id, for the caller to fill from another store. */
int catalog_add_name(struct catalog *catalog, int64_t id, struct known_name **name);

/* *device is NULL for VALUE_UNKNOWN. */
int catalog_device(struct catalog *catalog, struct known_source *source, uint64_t ordinal,
		   const struct known_device **device);
int catalog_base_name(struct catalog *catalog, struct known_name *name);
/* One copy for equal bytes, with a NUL after it, so that addresses can be compared. NULL stays
 * NULL. */
int catalog_intern(struct catalog *catalog, const void *bytes, size_t length, const void **copy);
int catalog_intern_text(struct catalog *catalog, const char *text, const char **copy);

static inline bool catalog_device_selected(const struct catalog *catalog,
					   const struct known_device *device)
{
	return device ? device->selected : !selection_uses(catalog->selection, FILTER_GPU);
}

static inline bool known_source_holds(const struct known_source *source, uint64_t start_ns)
{
	for (size_t i = 0; i < source->window_count; i++)
		if (window_holds(source->windows[i], start_ns))
			return true;
	return false;
}

bool known_source_touches(const struct known_source *source, struct window window);
