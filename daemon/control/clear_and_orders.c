/* The commands that change something: clear, and orders to running programs. */
#include <errno.h>

#include "daemon/base/log.h"
#include "daemon/control/commands.h"
#include "daemon/names/demangle.h"
#include "proto/util/clock.h"
#include "proto/util/text.h"

/* A selection, which notes whether a reading command would have taken more of a Slurm array. */
struct choice {
	const struct selection *selection;
	struct selection for_reading;
	bool left_tasks_out;
};

static struct choice choice_of(const struct selection *selection)
{
	struct choice choice = {.selection = selection, .for_reading = *selection};
	choice.for_reading.whole_arrays = true;
	return choice;
}

static bool choose(const Kprof__Source *source, const void *context)
{
	struct choice *choice = (struct choice *)context;
	bool chosen = selection_has_source(source, choice->selection);
	choice->left_tasks_out |= !chosen && selection_has_source(source, &choice->for_reading);
	return chosen;
}

struct clearing {
	struct writer_job job;
	const struct selection *selection;
	struct choice choice;
	Kprof__Cleared cleared;
};

static int clear_sources(struct writer_job *job, struct store *store)
{
	struct clearing *clearing = CONTAINER_OF(job, struct clearing, job);
	if (clearing->selection->count == 0 && clearing->selection->peer.admin) {
		int rc = store_forget_losses(store);
		if (rc < 0)
			return rc;
	}
	return store_clear(store, choose, &clearing->choice, &clearing->cleared);
}

int control_answer_clear(struct answer *answer, const struct backends *backends)
{
	const struct selection *selection = &answer->selection;
	if (selection->count == 0 && !answer->request->clear->all)
		return failure_set(&answer->failure, -EINVAL, "clear needs a filter, or --all");
	if (!backends->writer)
		return failure_set(&answer->failure, -EROFS, "%s was opened only for reading",
				   backends->file->path);
	struct clearing clearing = {.job.run = clear_sources,
				    .selection = selection,
				    .choice = choice_of(selection),
				    .cleared = KPROF__CLEARED__INIT};
	if (writer_call(backends->writer, &clearing.job, &answer->failure) < 0)
		return answer->failure.code;
	if (clearing.cleared.sources)
		log_info("uid %u cleared %lu sources with %lu records", selection->peer.uid,
			 clearing.cleared.sources, clearing.cleared.records);
	fleet_wake(backends->fleet);

	answer->coverage.sources = clearing.cleared.sources;
	coverage_note(&answer->coverage, CAVEAT_ARRAY_LEFT_ALONE, clearing.choice.left_tasks_out,
		      WINDOW_ALL);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.cleared = &clearing.cleared;
	return replies_add(&answer->replies, &reply);
}

struct settling {
	struct writer_job job;
	const struct selection *selection;
	bool flushes;
	bool more;
};

static int settle_steps(struct writer_job *job, struct store *store)
{
	struct settling *settling = CONTAINER_OF(job, struct settling, job);
	int rc = 0;
	if (settling->flushes)
		rc = store_flush_steps(store, selection_has_source, settling->selection);
	if (rc == 0)
		rc = store_settle_steps(store, selection_has_source, settling->selection);
	settling->flushes = false;
	settling->more = rc > 0;
	return rc < 0 ? rc : 0;
}

void control_await_steps(struct answer *answer, const struct backends *backends, bool flushes)
{
	struct settling settling = {.job.run = settle_steps,
				    .selection = &answer->selection,
				    .flushes = flushes,
				    .more = backends->writer &&
					    !writer_state(backends->writer).failure.code};
	struct failure ignored = {0};
	while (settling.more && !answer_is_abandoned(answer) &&
	       writer_call(backends->writer, &settling.job, &ignored) == 0)
		continue;
}

/* Long enough for real names. It bounds what crafted ones can cost. */
#define DEMANGLE_BUDGET_NS (5 * SECOND_NS)

static int demangle_launch_name(Kprof__Unfinished *launch, uint64_t deadline_ns)
{
	char *text = text_from_bytes(launch->name.data, launch->name.len < LIMIT_NAME_BYTES
								? launch->name.len
								: LIMIT_NAME_BYTES);
	char *demangled = NULL;
	if (!text || (clock_steady_ns() < deadline_ns && demangle(text, &demangled) < 0)) {
		free(text);
		return -ENOMEM;
	}
	free(launch->name.data);
	free(demangled ? text : NULL);
	launch->name.data = (uint8_t *)(demangled ? demangled : text);
	launch->name.len = strlen((char *)launch->name.data);
	return 0;
}

static int send_result(struct answer *answer, Kprof__OrderResult *result, uint64_t deadline_ns)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < result->n_unfinished; i++)
		rc = demangle_launch_name(result->unfinished[i], deadline_ns);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_order_results = 1;
	reply.order_results = &result;
	return rc == 0 ? replies_add(&answer->replies, &reply) : rc;
}

int control_answer_order(struct answer *answer, const struct backends *backends)
{
	const Kprof__Order *order = answer->request->order;
	if ((unsigned)order->action > KPROF__ACTION__ACTION_FLUSH)
		return failure_set(&answer->failure, -ENOTSUP,
				   "this daemon does not know that order: upgrade kprofd");
	if (!backends->ingest)
		return 0;
	struct order_results results;
	struct choice choice = choice_of(&answer->selection);
	int rc = ingest_order(backends->ingest, order, choose, &choice, &results);
	coverage_note(&answer->coverage, CAVEAT_ARRAY_LEFT_ALONE, choice.left_tasks_out,
		      WINDOW_ALL);
	if (order->action == KPROF__ACTION__ACTION_FLUSH) {
		control_await_steps(answer, backends, true);
		fleet_wake(backends->fleet);
	}
	answer->coverage.sources = results.count;
	uint64_t deadline_ns = clock_steady_ns() + DEMANGLE_BUDGET_NS;
	for (size_t i = 0; rc == 0 && i < results.count; i++)
		rc = send_result(answer, results.results[i], deadline_ns);
	order_results_release(&results);
	return rc;
}
