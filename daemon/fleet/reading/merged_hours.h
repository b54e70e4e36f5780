/* Spares ClickHouse the search for the latest version of each row, in hours that have only one. */
#pragma once

#include "daemon/fleet/reading/reading.h"

/*
 * Guesses in which of the planned hours each of the jobs' rollups has one version, and fills an
 * empty list with them. It stays empty unless they are most of a large answer. The caller releases
 * it, also after a failure.
 */
int merged_hours_guess(struct reading *reading, struct intervals *merged);

/*
 * These two write a statement that groups the selected rollups by source and kernel. The first adds
 * to its columns, among them "gpu", and the second appends FROM.
 */
void merged_hours_select(struct reading *reading, const struct intervals *merged);
void merged_hours_add_from(struct reading *reading, const struct intervals *merged);

/* Returns whether a row of that statement is the one that FINAL would give for its only GPU. */
bool merged_hours_row_is_exact(struct result *row);
