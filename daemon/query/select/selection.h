/* What a request's filters select, within what its sender may see. */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/names/kernel_class.h"
#include "daemon/store/read/snapshot.h"
#include "proto/model/filters.h"

#define SELECTION_MAX_FILTERS 256

struct condition {
	enum filter_key key;
	const char *text;
	/* The value, if it is a number. For a kernel that is `exact`, its id. */
	uint64_t number;
	bool exact;
};

/* Borrows the request. */
struct selection {
	struct peer peer;
	struct window window;
	/* A bit for each filter key that is there, and for each kind that is wanted. */
	unsigned keys;
	unsigned kinds;
	size_t count;
	struct condition conditions[SELECTION_MAX_FILTERS];
};

/* -EINVAL: a filter is not known or not right, or does not take whole sources where it must. */
int selection_parse(const Kprof__Request *request, const struct peer *peer, bool whole_sources,
		    struct selection *selection, struct failure *failure);
/* Finds out which patterns are ids or full names. Call before selection_has_name. */
int selection_resolve(struct selection *selection, struct snapshot *snapshot);
/* The same for another store, with what stands for snapshot_names_with_hash there. */
typedef int name_finder(void *store, uint64_t hash, const uint32_t *uid, name_visitor *visit,
			void *context);
int selection_resolve_with(struct selection *selection, name_finder *find, void *store);
/* Whether a pattern has the form of a kernel's id. */
bool selection_parse_id(const char *pattern, uint64_t *id);

static inline bool selection_uses(const struct selection *selection, enum filter_key key)
{
	return selection->keys & 1U << key;
}

/* A source_chooser whose context is the selection. */
bool selection_has_source(const Kprof__Source *source, const void *selection);
/* The device may be NULL. */
bool selection_has_device(const struct selection *selection, const Kprof__Device *device);
/* Whether a GPU is asked for by its index. */
bool selection_needs_index(const struct selection *selection);
/* 1, 0 or -ENOMEM. */
int selection_has_name(const struct selection *selection, const struct stored_name *name);

enum kernel_class selection_class_of(const struct stored_name *name);
/* A new string, or NULL if out of memory. */
char *selection_short_name_of(const struct stored_name *name);
