/* Makes and frees the memory of the search. */
#include "daemon/store/steps/memory.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/util/clock.h"

#define KEPT_NS MINUTE_NS

struct step_memory *step_memory_of(struct store *store)
{
	store->steps = store->steps ?: calloc(1, sizeof(*store->steps));
	if (db_check(&store->db, store->steps ? 0 : -ENOMEM) < 0)
		return NULL;
	store->steps->names_used_ns = store->clock.now_ns;
	name_meanings_check(&store->steps->names, store);
	return store->steps;
}

void steps_release_memory(struct store *store)
{
	if (!store->steps)
		return;
	name_meanings_release(&store->steps->names);
	gpu_reader_release(&store->steps->reader);
	free(store->steps);
	store->steps = NULL;
}

void step_memory_trim(struct store *store)
{
	struct step_memory *memory = store->steps;
	if (memory && store->clock.now_ns - memory->names_used_ns > KEPT_NS)
		steps_release_memory(store);
	else if (memory && store->clock.now_ns - memory->reader_used_ns > KEPT_NS)
		gpu_reader_release(&memory->reader);
}
