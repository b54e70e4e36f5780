/* A selection is what a request's filters choose, among the sources that its user may see. */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/names/kernel_class.h"
#include "daemon/store/read/snapshot.h"
#include "proto/model/filters.h"

#define SELECTION_MAX_FILTERS 256

struct condition {
	enum filter_key key;
	const char *text;
	/* This is the value if it is a number, or the id of a kernel that is `exact`. */
	uint64_t number;
	/* A kernel is given by its id or its full name, or a GPU by its UUID. */
	bool exact;
};

/* A selection borrows the texts of its request. */
struct selection {
	struct peer peer;
	struct window window;
	/* The request came at this time. */
	uint64_t now_ns;
	/* These have a bit for each filter key that is used, and for each wanted kind. */
	unsigned keys;
	unsigned kinds;
	/* A Slurm array's id selects all its tasks. It does not where the command changes them. */
	bool whole_arrays;
	size_t count;
	struct condition conditions[SELECTION_MAX_FILTERS];
};

/*
 * Fills *selection from the request. Returns -EINVAL if a filter is unknown or has a wrong value.
 * With `whole_sources`, it also does so for a filter that would select only a part of a source.
 */
int selection_parse(const Kprof__Request *request, const struct peer *peer, bool whole_sources,
		    struct selection *selection, struct failure *failure);
/*
 * Lets the open snapshot pass over the sources that are not selected, where that saves time for a
 * question that reaches back to since_ns.
 */
int selection_focus(const struct selection *selection, struct snapshot *snapshot,
		    uint64_t since_ns);
/*
 * Calls selection_focus for the window, and finds out which kernel patterns are ids or full names.
 * Call this before selection_has_name, and once in an open snapshot.
 */
int selection_resolve(struct selection *selection, struct snapshot *snapshot);
/* Visits the names with a hash in some store, as snapshot_names_with_hash does in a snapshot. */
typedef int name_finder(void *store, uint64_t hash, const uint32_t *uid, name_visitor *visit,
			void *context);
/* Resolves kernel patterns as selection_resolve does, among the names that `find` finds. */
int selection_resolve_with(struct selection *selection, name_finder *find, void *store);
/* Returns whether a pattern has the form of a kernel's id, and sets *id to it. */
bool selection_parse_id(const char *pattern, uint64_t *id);

static inline bool selection_uses(const struct selection *selection, enum filter_key key)
{
	return selection->keys & 1U << key;
}

/* Returns whether a filter needs to know more of a source than its user. */
bool selection_needs_identity(const struct selection *selection);
/* Returns whether the window ends at the present, as it does for --since 1h. */
bool selection_ends_now(const struct selection *selection);
/* Returns whether a source is selected. This has the type of a source_chooser. */
bool selection_has_source(const Kprof__Source *source, const void *selection);
/* Returns whether some source of this user could be selected. */
bool selection_has_user(const struct selection *selection, uint32_t uid);
/* Returns whether a device is selected. A NULL device is, unless there is a filter on GPUs. */
bool selection_has_device(const struct selection *selection, const Kprof__Device *device);
/* Returns whether a filter asks for a GPU by its index. */
bool selection_needs_index(const struct selection *selection);
/* Returns 1 if records with this name are selected, 0 if not, or -ENOMEM. */
int selection_has_name(const struct selection *selection, const struct stored_name *name);

/* Returns 1 if a --range filter matches the name of a range, 0 if none does, or -ENOMEM. */
int selection_has_range(const struct selection *selection, const char *name);

/* Returns a kernel's class, and CLASS_OTHER for a name of any other kind. */
enum kernel_class selection_class_of(const struct stored_name *name);
/*
 * Returns a kernel's short name, or a copy of any other name. The caller frees the string, which is
 * NULL if memory ran out.
 */
char *selection_short_name_of(const struct stored_name *name);
