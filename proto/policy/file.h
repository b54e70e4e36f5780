/*
 * Reads and writes a policy's two files, each of which holds a Policy message.
 *
 *     <db>.policy          The saved policy, which is the one that counts and lasts across reboots.
 *     <dir>/policy.saved   A link to it, by which kprofctl finds it while the daemon is down.
 *     <dir>/ingest/policy  The published copy, which libraries read. It is absent if there is no
 *                          rule. A container may be able to write there, so it is never read back.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "proto/policy/rules.h"
#include "proto/util/failure.h"
#include "proto/wire/sockets.h"

#define POLICY_SAVED_SUFFIX ".policy"
#define POLICY_SAVED_LINK "policy.saved"
#define POLICY_PUBLISHED SOCKETS_INGEST_DIR "/policy"
/* The node's rules and the fleet's may each pass POLICY_MAX_BYTES by a little. */
#define POLICY_FILE_MAX_BYTES (4 * POLICY_MAX_BYTES)

/* It differs whenever the file has been changed or replaced. All zeros stand for no file. */
struct file_stamp {
	uint64_t inode;
	uint64_t bytes;
	uint64_t changed_ns;
};

struct file_stamp policy_file_stamp(const char *path);
bool file_stamps_equal(struct file_stamp a, struct file_stamp b);

/*
 * Sets *out to the policy in the file, which is empty if there is no file. The caller frees it.
 * Returns -EBADMSG if the file is damaged, or another negative errno.
 */
int policy_file_read(const char *path, Kprof__Policy **out);
/* Returns what stands in for a damaged file: one rule that switches everybody off. */
Kprof__Policy *policy_for_damaged_file(void);

/* Replaces the saved file in one step, and waits until it is on the disk. */
int policy_file_save(const char *path, const Kprof__Policy *policy, struct failure *failure);
/* Replaces the published file in one step, or removes it if the policy has no rule. */
int policy_file_publish(const char *path, const Kprof__Policy *policy, struct failure *failure);

/*
 * Keeps others from changing the saved file until the returned descriptor is closed. If somebody
 * holds the lock for two seconds it goes on without, since switching off must not wait for a stuck
 * process. Returns -1 if the folder cannot be opened.
 */
int policy_file_lock(const char *saved_path);

/* Returns this process's uid as the writer of the policy sees it, as from outside a container. */
uint32_t policy_own_uid(const Kprof__Policy *policy);
