/* Who a source is: what its hello says, and what the kernel says of its process. */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/ingest/cgroup.h"
#include "daemon/store/format/batch.h"
#include "proto/util/failure.h"

/* Changes the hello's texts. The caller frees identity->source as an unpacked message. */
int hello_identify(Kprof__Hello *hello, const struct peer *peer, const struct cgroup_facts *cgroup,
		   struct identity *identity, struct failure *failure);
