/* Works out who a source is, from its hello and from what Linux says of its process. */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/ingest/cgroup.h"
#include "daemon/store/format/batch.h"
#include "proto/util/failure.h"

/*
 * Checks a hello, makes its texts valid UTF-8, and fills *identity. The caller frees
 * identity->source with kprof__source__free_unpacked. Returns 0 or a negative errno.
 */
int hello_identify(Kprof__Hello *hello, const struct peer *peer, const struct cgroup_facts *cgroup,
		   struct identity *identity, struct failure *failure);
