/*
 * Joins GPU records with the host calls that share their correlation id. A call that launched
 * nothing is dropped. A GPU record is attributed to the process that launched it. If that is
 * unknown, it goes to the file's only process that makes such calls, or else to its only process,
 * or else to PROCESS_UNKNOWN.
 */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

struct launch_join;

/*
 * Returns a join that borrows the spool, or NULL if memory runs out. With `by_process`, GPU records
 * come with their process, and are joined only with its calls.
 */
struct launch_join *launch_join_new(struct spool *spool, bool by_process);

/*
 * Takes a record of any kind, unsorted. Returns 0 or a
 * negative errno.
 */
int launch_join_add(struct launch_join *join, const struct spool_record *record);

/* Adds the records that were held back to the spool. Returns 0 or a negative errno. */
int launch_join_finish(struct launch_join *join);
void launch_join_free(struct launch_join *join);
