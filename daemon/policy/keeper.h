/*
 * Keeps the node's policy: in memory, saved beside the store, and published for libraries. Any
 * thread may call. A private daemon has no keeper.
 */
#pragma once

#include "proto/policy/edit.h"

struct policy_keeper;

/*
 * Reads the policy that is saved beside `db`. Without `has_fleet`, the fleet's rules are dropped.
 * Returns NULL if there is no memory.
 */
struct policy_keeper *policy_keeper_new(const char *db, const char *dir, bool has_fleet);
/* Publishes the policy. Call it once the sockets' folders exist. A failure is logged. */
void policy_keeper_start(struct policy_keeper *keeper);
/* Leaves the files as they are. `keeper` may be NULL. */
void policy_keeper_free(struct policy_keeper *keeper);

/* Returns whether the policy leaves a process out. It never waits for the disk. */
bool policy_keeper_excludes(struct policy_keeper *keeper, const struct policy_subject *subject);
/*
 * Returns a copy of the policy that the caller frees, or NULL if there is no memory. *trouble tells
 * of a file that cannot be read or written.
 */
Kprof__Policy *policy_keeper_copy(struct policy_keeper *keeper, struct failure *trouble);

/*
 * Changes the node's rules as policy_edit does. They hold even if a file cannot be written, which
 * is no error here but shows in policy_keeper_copy.
 */
int policy_keeper_edit(struct policy_keeper *keeper, const Kprof__Request *request, uint32_t uid,
		       struct failure *failure);
/*
 * Takes `fleet_rules` from that policy, unless they are older than the node's, as from a replica
 * that is behind. Returns 0 or -ENOMEM.
 */
int policy_keeper_follow_fleet(struct policy_keeper *keeper, const Kprof__Policy *fleet);

/*
 * Takes over what kprofctl has saved by itself, and writes the files again if they are not as they
 * should be. Returns whether the policy has changed since the last call, other than by
 * policy_keeper_edit. Call it about once a second.
 */
bool policy_keeper_poll(struct policy_keeper *keeper);
