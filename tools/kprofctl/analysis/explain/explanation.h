/* Explains one job: what costs it GPU time, with the evidence and what to try. */
#pragma once

#include "tools/kprofctl/analysis/jobs/job_list.h"
#include "tools/kprofctl/output/cell.h"

/* One thing that costs GPU time. It owns its texts, each of which is a string in its buffer. */
struct finding {
	/* This static word is a cause of idle time, or another kind such as "straggler". */
	const char *name;
	/* This is summed over the job's GPUs. No other finding counts the same time. */
	uint64_t lost_ns;
	/* It comes before the others, whatever it has cost so far. */
	bool urgent;
	/* The title is a few words with no full stop. Evidence and advice are sentences. */
	struct buffer title;
	struct buffer evidence;
	struct buffer advice;
	struct buffer command;
	/* Each of these is known only if the finding is about one rank, moment or kernel. */
	struct cell rank;
	struct cell time;
	struct cell kernel_id;
};

/* Compares two findings for qsort, so that the one which matters more comes first. */
int finding_compare(const void *left, const void *right);

/* Owns all but the job. A zeroed one is empty. */
struct explanation {
	const struct listed_job *job;
	/* This is the job's GPU time, with the time for which it hung after its last record. */
	uint64_t gpu_ns;
	/* They are sorted, largest loss first. */
	struct finding *findings;
	size_t count;
	size_t capacity;
	/* With no findings, this static sentence says whether that is good news. */
	const char *verdict;
	/* These sentences say what else is worth knowing, though it is no loss. */
	struct buffer notes;
	/* The coverage is that of the job alone, with the caveats of all analyses attached. */
	Kprof__Coverage coverage;
	struct caveat_list caveats;
	struct answer answer;
};

/*
 * Explains a job of the list. The invocation gives the suggested commands their flags. The caller
 * releases *explanation, also after a failure. Returns an exit status, and prints any error.
 */
int explanation_make(const struct session *session, const struct invocation *invocation,
		     const struct job_list *list, const struct listed_job *job,
		     struct explanation *explanation);
void explanation_release(struct explanation *explanation);

/*
 * Does what explanation_make does for each explanation, whose `job` is set and which is otherwise
 * empty, several at a time. As in a list of `hang`, only a long silence counts as one.
 */
int explanations_make(const struct session *session, const struct invocation *invocation,
		      const struct job_list *list, struct explanation *const *explanations,
		      size_t count);

/* Returns the job that is explained if none is named, or NULL if the list is empty. */
const struct listed_job *explanation_choose_job(const struct job_list *list);
