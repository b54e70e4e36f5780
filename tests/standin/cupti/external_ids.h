/* Each thread's stacks of external correlation ids, by which Kineto ties calls to operators. */
#pragma once

#include <stdint.h>

/* Adds a record for the top of each of this thread's stacks that is not empty. */
void external_ids_record(uint32_t correlation);
