/*
 * Joins GPU work with the host calls that share its correlation id. A call that launched nothing is
 * dropped. GPU work goes to the process that launched it; where that is not known, to the file's
 * only process that makes such calls, or else to its only process, or else to PROCESS_UNKNOWN.
 */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

struct launch_join;

/* Borrows the spool. NULL: out of memory. */
struct launch_join *launch_join_new(struct spool *spool);
/* Takes records of every kind, in any order. GPU work comes with no process. */
int launch_join_add(struct launch_join *join, const struct spool_record *record);
/* Puts in the spool what it has held back. */
int launch_join_finish(struct launch_join *join);
void launch_join_free(struct launch_join *join);
