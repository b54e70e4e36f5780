/* Fetches the state of the sources and of their daemon. */
#pragma once

#include "proto/util/buffer.h"
#include "proto/wire/caveat_list.h"
#include "proto/wire/job.h"
#include "tools/kprofctl/client/answer.h"

/* Owns its array and the replies that the items point into. A zeroed one is empty. */
struct sources {
	/* Connected sources come first, by job, rank and pid. The rest follow, latest job first. */
	const Kprof__SourceStatus **items;
	size_t count;
	size_t connected_count;
	const Kprof__DaemonStatus *daemon; /* may be NULL */
	struct answer answer;
};

/*
 * Fetches the sources that the filters select. The caller releases *sources, also after a failure.
 * Returns an exit status, and prints any error.
 */
int sources_fetch(const struct session *session, const struct filter_list *filters,
		  struct sources *sources);
/*
 * Does what sources_fetch does with the filters on whole sources. It may leave out those that ended
 * before --since, unless communicators link them to a later one.
 */
int sources_fetch_recent(const struct session *session, const struct filter_list *filters,
			 struct sources *sources);
void sources_release(struct sources *sources);

/* Compares two sources like strcmp, by job, rank, host and pid. */
int source_compare(const Kprof__Source *a, const Kprof__Source *b);
/* Compares two sources like strcmp, by job, rank and host. */
int source_compare_ranks(const Kprof__Source *a, const Kprof__Source *b);

/* Appends the source's identity, such as "python, pid 4711, job 4812, rank 3". */
void source_describe_identity(struct buffer *out, const Kprof__Source *source);

/*
 * Appends the source's identity and state, with since when and why. It appends nothing for a source
 * that is tracing or has ended, unless its status gives a reason.
 */
void source_describe_trouble(struct buffer *out, const Kprof__SourceStatus *status);

/*
 * Adds the caveat that only `seen` of a job's `ranks` are in the answer. Unless `is_exact`, the job
 * may have more. `fleet` is NULL for the answer of one node.
 */
void source_warn_of_some_ranks(struct caveat_list *caveats, struct job job, uint64_t seen,
			       uint64_t ranks, bool is_exact, const Kprof__FleetCoverage *fleet);
