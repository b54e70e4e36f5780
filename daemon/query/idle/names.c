/* Reads each name from the store once, and looks in the rollups for a kernel's earlier calls. */
#include "daemon/query/idle/names.h"

#include <errno.h>

#define STEP_RANGE_PREFIX "ProfilerStep#"

static int describe(void *context, const struct stored_name *stored)
{
	struct idle_name *name = context;
	name->activity = idle_activity_of(stored->kind, stored->name);
	if (stored->kind == KPROF__KIND__KIND_RANGE) {
		name->is_loader = idle_range_is_loader(stored->name);
		name->is_step =
			!strncmp(stored->name, STEP_RANGE_PREFIX, strlen(STEP_RANGE_PREFIX));
	}
	return 0;
}

static int find_name(struct idle_name **table, struct answer *answer, int64_t id,
		     struct idle_name **out)
{
	HASH_FIND(hh, *table, &id, sizeof(id), *out);
	if (*out)
		return 0;
	int rc = CATALOG_ADD_ENTRY(&answer->catalog, *table, id, &id, sizeof(id), out);
	if (rc < 0)
		return rc;
	(*out)->activity = IDLE_ACTIVITY_OTHER;
	return snapshot_each_name(answer->snapshot, id, describe, *out);
}

int idle_names_of_block(struct idle_name **table, struct answer *answer, const struct block *block,
			struct idle_name ***list)
{
	*list = calloc(block->name_count + 1, sizeof(struct idle_name *));
	int rc = *list ? 0 : -ENOMEM;
	for (size_t i = 0; rc == 0 && i < block->name_count; i++)
		rc = find_name(table, answer, block->names[i].id, &(*list)[i]);
	return rc;
}

void idle_names_release(struct idle_name **table)
{
	HASH_RELEASE(*table, free);
}

struct earlier_search {
	struct snapshot *snapshot;
	int64_t name;
	uint64_t device;
	uint64_t before_ns;
	uint64_t hour_ns;
	bool found;
};

static int search_rollup(void *context, const struct rollup_row *row)
{
	struct earlier_search *search = context;
	if (row->device != search->device)
		return 0;
	struct rollup rollup;
	int rc = rollup_decode(row->encoded, search->hour_ns, &rollup);
	/* A damaged rollup may have held an earlier call. */
	search->found |= rc < 0 || rollup.extent.first_ns < search->before_ns;
	rollup_release(&rollup);
	return rc == -EBADMSG ? 0 : rc;
}

static int search_hour(void *context, const struct period *hour)
{
	struct earlier_search *search = context;
	search->hour_ns = hour->window.from_ns;
	int rc = snapshot_each_rollup(search->snapshot, hour, KPROF__KIND__KIND_KERNEL,
				      search->name, search_rollup, search);
	return rc < 0 ? rc : search->found;
}

int idle_name_ran_before(const struct idle_name *name, struct answer *answer,
			 const struct track *track, uint64_t time_ns)
{
	struct earlier_search search = {answer->snapshot, name->id, track->key.device,
					time_ns,          0,        false};
	int rc = snapshot_each_hour(answer->snapshot, track->key.source,
				    (struct window){0, time_ns}, search_hour, &search);
	return rc < 0 ? rc : search.found;
}
