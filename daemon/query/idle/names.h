/* What the search for causes knows of each name that it meets, whatever the filters select. */
#pragma once

#include "daemon/query/busy_query.h"
#include "daemon/steps/idle_causes.h"

struct idle_name {
	int64_t id;
	enum idle_activity activity;
	/* The range is a wait for a batch. */
	bool is_loader;
	/* The range is a whole step, so it does not say where in the step the host was. */
	bool is_step;
	/* The walk has passed a record of this name. */
	bool seen;
	UT_hash_handle hh;
};

/*
 * Sets *list to a new array, which the caller frees, with an entry of *table for each name of the
 * block. The table starts as NULL. The snapshot must be open.
 */
int idle_names_of_block(struct idle_name **table, struct answer *answer, const struct block *block,
			struct idle_name ***list);
void idle_names_release(struct idle_name **table);

/* Returns the name of a block's record, given the list that idle_names_of_block made. */
static inline struct idle_name *idle_name_of_row(struct idle_name *const *list,
						 const struct block *block, size_t row)
{
	return list[block->shapes[block->records.columns[COLUMN_SHAPE][row]].name];
}

/*
 * Returns 1 if the track's rollups show a call of the kernel before time_ns, 0 if they do not, or a
 * negative errno. The snapshot must be open.
 */
int idle_name_ran_before(const struct idle_name *name, struct answer *answer,
			 const struct track *track, uint64_t time_ns);
