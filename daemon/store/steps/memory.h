/* What the search keeps from one transaction to the next. It only saves time. */
#pragma once

#include "daemon/store/steps/gpu_reader.h"

struct step_memory {
	struct name_meanings names;
	/* This serves each track in turn that has no reader of its own. */
	struct gpu_reader reader;
	/* They were last used at these times, by the store's clock. */
	uint64_t names_used_ns;
	uint64_t reader_used_ns;
	/* The search ahead has lately cost this much more than new records paid for. */
	size_t ahead_cost;
};

/* Returns store->steps, which is made if need be, or NULL after a failure that sticks. */
struct step_memory *step_memory_of(struct store *store);
/* Frees what has not been used for a while. */
void step_memory_trim(struct store *store);
