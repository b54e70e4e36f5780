/*
 * What the finders share while they explain one job. Its GPU time is split into parts, and a
 * finding takes the time that it costs out of them. So no time can count twice, and a finder that
 * runs later sees only what the earlier ones have left.
 */
#pragma once

#include "tools/kprofctl/analysis/collectives/collectives.h"
#include "tools/kprofctl/analysis/explain/explanation.h"
#include "tools/kprofctl/analysis/steps/idle_split.h"

/* Less than this share of the GPU time does not stand out. */
#define FINDING_LEAST_PERCENT 5.0
/* A fault stands out from this share on, or always if it has begun and not ended. */
#define FAULT_LEAST_PERCENT 1.0

#define ADVICE_ON_LINKS "Look for a link that degraded then, or for other traffic that began."

enum time_part {
	/* Each enum idle_cause comes first. */
	PART_UNEXPLAINED = IDLE_UNEXPLAINED,
	PART_INPUT = IDLE_INPUT,
	PART_SYNC = IDLE_SYNC,
	/* This is idle time since the last record of processes that are still traced. */
	PART_STOPPED = IDLE_CAUSE_COUNT,
	PART_COMMUNICATION,
	PART_COPY,
	PART_COMPUTE,
	PART_COUNT
};

struct account {
	const struct session *session;
	const struct invocation *invocation;
	const struct listed_job *job;
	/* Nobody asked about this job in particular, so a short silence is no news. */
	bool is_one_of_many;
	/* These select the job, within the caller's window. */
	struct filter_list shown_filters;
	/* Requests have these. They may also name the job's own time, and end where a hang began.
	 */
	struct filter_list filters;
	struct idle_split idle;
	/* These are the job's kernels, copies and memsets, by name. A fleet gives only their counts
	 * and totals.
	 */
	struct groups work;
	/* Some items of `work` may have their messages in this. */
	struct groups copies;
	struct filter_list work_filters;
	/* These are empty until a finder has called account_fetch_collectives. */
	struct collectives collectives;
	bool has_collectives;
	/* The ranks are probably stages, and most of their communication is known to be sends. */
	bool is_pipeline;
	bool waits_in_sends;
	/* The findings of stragglers cost this much together. */
	uint64_t straggling_ns;
	/* This much was taken for a pipeline's bubble, and is in no finding. */
	uint64_t bubble_ns;
	/* The job has ranks that are not in the data. */
	bool lacks_ranks;
	/* Each part has this much in all, and no finding has taken this much of it. */
	uint64_t whole_ns[PART_COUNT];
	uint64_t left_ns[PART_COUNT];
	/* A finding already counts a slowdown of the communication itself. */
	bool has_communication_change;
	struct explanation *explanation;
};

/* Returns whether a kernel of unknown class may be the job's communication. */
bool account_may_lack_communication(const struct account *account);
/* Returns whether the job has ranks that find_stragglers compares. */
bool account_has_ranks(const struct account *account);
/* Returns whether the job has a series of steps that find_changes searches. */
bool account_has_series(const struct account *account);

/* Has the fleet begin on what the finders will probably need. Returns an exit status. */
int account_ask_ahead(const struct account *account);
/* Fills account->work. Returns an exit status. */
int account_fill_work(struct account *account);
/*
 * Fetches those of account->work that are of some kinds, leaving out what a mask of groups_unused
 * says. The caller releases *work, also after a failure. Returns an exit status.
 */
int account_fetch_work(const struct account *account, unsigned kinds, unsigned unused,
		       struct groups *work);
/* Fills account->collectives unless that has been done. Returns an exit status. */
int account_fetch_collectives(struct account *account);

/* Takes at most `wanted_ns` out of a part, and returns how much that was. */
uint64_t account_take(struct account *account, enum time_part part, uint64_t wanted_ns);
/*
 * Takes the time by which some GPUs delay the whole job: their own share out of `own_part`, and the
 * others' out of the parts in which ranks wait. Returns how much that was.
 */
uint64_t account_take_delay(struct account *account, enum time_part own_part, size_t slow_gpus,
			    uint64_t wanted_ns);

/* Returns the time as a percentage of the job's GPU time. */
double account_percent(const struct account *account, uint64_t time_ns);

/*
 * Adds a finding of time that was taken, for the caller to word. If `command` is not NULL, the
 * finding's command is that one for this job. Returns NULL if memory runs out. The pointer is valid
 * until the next addition.
 */
struct finding *account_add(struct account *account, const char *name, uint64_t lost_ns,
			    const char *command);

/* Returns the static words that fit the number of the job's GPUs. */
const char *account_word(const struct account *account, const char *for_one, const char *for_more);

/* Appends "12.0ms of each step" or, if the job has too few steps, "1.20s in all". */
void account_append_share(const struct account *account, struct buffer *out, uint64_t in_steps_ns,
			  uint64_t total_ns);

/*
 * Each finder adds the findings of one analysis. It returns an exit status, and prints any error.
 * They are listed in the order in which they must run: causes first, and then what they show up as.
 */
int find_hang(struct account *account);
int find_stragglers(struct account *account);
int find_changes(struct account *account);
int find_idle_time(struct account *account);
int find_communication(struct account *account);
int find_copies(struct account *account);
int find_dominant_kernel(struct account *account);
