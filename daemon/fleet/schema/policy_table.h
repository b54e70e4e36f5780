/* The fleet's rules, in kprof.policy. The server must be connected, and have that table. */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "proto/common.pb-c.h"

/*
 * Sets *out to a policy that has only `fleet_rules` and `fleet_ns`. The caller frees it. `failure`
 * is the one that clickhouse_new was given.
 */
int policy_table_read(struct clickhouse *server, Kprof__Policy **out, struct failure *failure);

/*
 * Writes the difference between the `fleet_rules` of two policies. Those of `after` that were set
 * since `change_ns` are new, and what it lacks is removed as of then.
 */
int policy_table_write(struct clickhouse *server, const Kprof__Policy *before,
		       const Kprof__Policy *after, uint64_t change_ns);
