/* Counts the events of a file that are not imported, by their category or table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/util/buffer.h"

#define PASSED_OVER_GROUPS 6

/* A zeroed one is empty. */
struct passed_over {
	uint64_t total;
	struct {
		char name[48];
		uint64_t count;
	} groups[PASSED_OVER_GROUPS];
};

/* Counts events. Those of further names than PASSED_OVER_GROUPS are only in the total. */
void passed_over_add(struct passed_over *passed, const char *name, size_t length, uint64_t count);

/* Appends a text such as "12 events (hip_op 10, other 2)". */
void passed_over_describe(const struct passed_over *passed, struct buffer *out);
