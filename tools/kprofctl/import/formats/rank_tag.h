/* Finds a rank in a file's name, or in the label that a merging tool puts before a pid. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum rank_axis {
	AXIS_RANK,
	AXIS_TENSOR,
	AXIS_DATA,
	AXIS_PIPELINE,
	AXIS_EXPERT,
	AXIS_COUNT
};

/* A process's place on each axis of its job, or VALUE_UNKNOWN where the text gives none. */
struct rank_tag {
	uint64_t places[AXIS_COUNT];
};

/*
 * Reads words such as rank3, "Rank 3", TP-3 and pp_rank_1. Returns false, with all places unknown,
 * if the text has none or contradicts itself.
 */
bool rank_tag_parse(const char *text, size_t length, struct rank_tag *tag);

/* Returns the rank that a file's name gives, or else its folder's, or VALUE_UNKNOWN. */
uint64_t rank_tag_of_path(const char *path);
