/* What timelines need of some GPU records, in 14 bytes each and quick to unpack. */
#pragma once

#include "daemon/steps/record_list.h"

#define PACKED_RECORD_BYTES (2 * sizeof(uint32_t) + 3 * sizeof(uint16_t))

struct packed_records;

/*
 * Packs some records, of which there must be at least one. The caller frees the result. It is NULL
 * if there is no memory or a value does not fit, as after a pause of two seconds.
 */
struct packed_records *packed_records_new(const struct records *records);
size_t packed_records_count(const struct packed_records *packed);
size_t packed_records_bytes(const struct packed_records *packed);
/*
 * Adds the records to a list, which must have room. `labels` has the label of each of their shapes.
 * Returns 0 or -ENOMEM.
 */
int packed_records_unpack(const struct packed_records *packed, const uint32_t *labels,
			  struct record_list *list);
