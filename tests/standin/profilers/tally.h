/* Counting the records of a profile, and knowing one's own buffers. The caller serialises calls. */
#pragma once

#include "tests/standin/profilers/profiler.h"

struct tally {
	struct profile profile;
	const CUpti_ActivityKind *kinds; /* those that the profiler enabled */
	size_t kind_count;
	long double ticks_per_ns;
	uint64_t last_tick; /* a kernel that starts later is on another clock; 0: no limit */
	uint32_t cupti_version;
	__typeof__(cuptiActivityGetNextRecord) *next_record;
};

void tally_buffer(struct tally *tally, uint8_t *buffer, size_t used);

/* A list of buffers. NULL is the empty one. */
struct buffer_list {
	struct buffer_list *next;
	uint8_t *data;
	size_t used;
};

/* Ends the program if `data` is NULL, or memory runs out. */
void buffer_list_push(struct buffer_list **list, uint8_t *data, size_t used);
/* Takes the first buffer off the list. NULL if there is none. */
uint8_t *buffer_list_pop(struct buffer_list **list);
/* False if the buffer is not in the list. */
bool buffer_list_remove(struct buffer_list **list, const uint8_t *data);
/* Empties the list, and frees its buffers. */
void buffer_list_free(struct buffer_list **list);
