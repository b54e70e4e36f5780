/* The state of sources and of their daemon: asking for it, and holding it. */
#pragma once

#include "proto/util/buffer.h"
#include "tools/kprofctl/client/answer.h"

/* Owns everything. All zeros is an empty one. */
struct sources {
	/* Connected ones first, by job, rank and pid; then the others, the latest job first. */
	const Kprof__SourceStatus **items;
	size_t count;
	size_t connected_count;
	const Kprof__DaemonStatus *daemon; /* may be NULL */
	struct answer answer;
};

/* The caller releases *sources, also after a failure. Reports. */
int sources_fetch(const struct session *session, const struct filter_list *filters,
		  struct sources *sources);
void sources_release(struct sources *sources);

/* By job, rank, host and pid. */
int source_compare(const Kprof__Source *a, const Kprof__Source *b);
/* Appends who it is, as "python, pid 4711, job 4812, rank 3". */
void source_describe_identity(struct buffer *out, const Kprof__Source *source);
/* Who it is, its state, since when and why. Nothing if it is simply tracing or has ended. */
void source_describe_trouble(struct buffer *out, const Kprof__SourceStatus *status);
