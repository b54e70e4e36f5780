/*
 * The sources and names that one answer has met, read from the store on first use and judged
 * against its selection. It also keeps the answer's memory within a bound.
 */
#pragma once

#include <errno.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "daemon/query/select/selection.h"
#include "proto/util/hash.h"
#include "proto/wire/job.h"

/* One answer may take this much memory, and so may all of a user's answers together. */
#define CATALOG_MAX_BYTES ((size_t)1 << 30)
/* A command that streams records empties the catalog once it has grown by this much. */
#define CATALOG_KEPT_BYTES (16U << 20)

struct known_device {
	Kprof__Device facts;
	bool selected;
	/* All entries of one GPU, in any source, point to the same one of them. */
	const struct known_device *canonical;
	const struct known_source *source;
	UT_hash_handle hh;
};

struct known_source {
	/* Only its id is kept if it is not selected. */
	struct stored_source stored;
	bool selected;
	/* Its records are selected in these: the answer's window, or its parts in the spans. */
	size_t window_count;
	struct window *windows;
	struct known_device *devices;
	/* The coverage has counted this source. */
	bool counted;
	/* These are set by catalog_job. Sources of one job have the same key. */
	struct job job;
	const void *job_key;
	UT_hash_handle hh;
};

struct known_name {
	int64_t id;
	bool selected;
	enum kernel_class class;
	/* Its texts are there only if it is selected or a range. */
	Kprof__Kernel kernel;
	/* This is NULL until catalog_base_name has been called. */
	const char *base;
	/* daemon/query/reclassed.c notes here which busy rollups may count it in another class. */
	struct reclassing {
		bool is_known;
		int64_t last_source;
		uint64_t until_ns;
	} reclassing;
	UT_hash_handle hh;
};

/* Initialise a catalog with its first four fields. It owns all that it hands out. */
struct catalog {
	struct snapshot *snapshot;
	const struct selection *selection;
	struct failure *failure;
	/* This is the sum of `bytes` over the catalogs of the same user. It may be NULL. */
	atomic_size_t *user_bytes;
	struct known_source *sources;
	struct known_name *names;
	struct interned *interned;
	size_t bytes;
	/* This counts the damaged sources that the user may see, whether selected or not. */
	uint64_t damaged_sources;
};

void catalog_release(struct catalog *catalog);
/* Frees the names and all interned bytes, and keeps the sources with their devices. */
void catalog_forget_names(struct catalog *catalog);
/*
 * Counts memory that the answer is about to use. Returns -E2BIG if the answer is then too large,
 * and -EAGAIN if it is too large beside the user's other answers.
 */
int catalog_count_memory(struct catalog *catalog, size_t bytes);
/* Sets *memory to that many counted bytes of zeros, which the caller frees, or to NULL. */
int catalog_allocate(struct catalog *catalog, size_t bytes, void **memory);
/*
 * Adds an entry to a hash table and counts its memory. The entry is all zeros, except that `field`
 * has a copy of the key. That field may be a flexible array, and a zero byte then follows the key.
 * Returns 0 and sets *out to the entry, or an error and sets *out to NULL.
 */
#define CATALOG_ADD_ENTRY(catalog, table, field, key, key_bytes, out)                             \
	({                                                                                        \
		size_t key_end_ = offsetof(__typeof__(*(table)), field) + (key_bytes);            \
		void *memory_;                                                                    \
		int rc_ =                                                                         \
			catalog_allocate(catalog, MAX(sizeof(*(table)), key_end_ + 1), &memory_); \
		__typeof__(table) entry_ = memory_;                                               \
		if (rc_ >= 0) {                                                                   \
			memcpy(&entry_->field, key, key_bytes);                                   \
			HASH_ADD_KEYPTR(hh, table, &entry_->field, key_bytes, entry_);            \
			if (!HASH_ADDED(entry_)) {                                                \
				free(entry_);                                                     \
				rc_ = -ENOMEM;                                                    \
			}                                                                         \
		}                                                                                 \
		*(out) = rc_ < 0 ? NULL : entry_;                                                 \
		rc_ < 0 ? rc_ : 0;                                                                \
	})

/* Finds a source by its id. The snapshot must be open, unless the catalog has that source. */
int catalog_source(struct catalog *catalog, int64_t id, struct known_source **source);
/* Finds a name by its id. The snapshot must be open, unless the catalog has that name. */
int catalog_name(struct catalog *catalog, int64_t id, struct known_name **name);

/*
 * Adds a source from another store, whose id must be new. The catalog owns the content of *stored
 * afterwards, even after a failure.
 */
int catalog_add_source(struct catalog *catalog, struct stored_source *stored,
		       struct known_source **source);
/* Adds an empty name with a new id, for the caller to fill from another store. */
int catalog_add_name(struct catalog *catalog, int64_t id, struct known_name **name);

/* Finds a source's device by its ordinal. Sets *device to NULL for VALUE_UNKNOWN. */
int catalog_device(struct catalog *catalog, struct known_source *source, uint64_t ordinal,
		   const struct known_device **device);
/* Sets source->job to interned texts, and source->job_key. They last until catalog_forget_names. */
int catalog_job(struct catalog *catalog, struct known_source *source);
/* Sets name->base, which only kernels have in a shorter form than their name. */
int catalog_base_name(struct catalog *catalog, struct known_name *name);
/*
 * Sets *copy to the one copy that the catalog keeps of these bytes, so that equal values have equal
 * addresses. A NUL follows the copy. If `bytes` is NULL, so is *copy.
 */
int catalog_intern(struct catalog *catalog, const void *bytes, size_t length, const void **copy);
int catalog_intern_text(struct catalog *catalog, const char *text, const char **copy);

/* Returns whether records on the device are selected. It is NULL for records that have none. */
static inline bool catalog_device_selected(const struct catalog *catalog,
					   const struct known_device *device)
{
	return device ? device->selected : !selection_uses(catalog->selection, FILTER_GPU);
}

/* Returns whether the source's records that start at this time are selected. */
static inline bool known_source_holds(const struct known_source *source, uint64_t start_ns)
{
	for (size_t i = 0; i < source->window_count; i++)
		if (window_holds(source->windows[i], start_ns))
			return true;
	return false;
}

/* Returns whether the source is selected in some part of the window. */
bool known_source_touches(const struct known_source *source, struct window window);
