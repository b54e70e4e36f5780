/*
 * Holds running programs to the policy.
 *
 * A library that knows of policies reads the rules itself. It is also told the daemon's verdict,
 * which reaches it sooner and rests on its true uid and cgroups. It keeps a user's pause apart from
 * the policy's.
 *
 * The library of release 0.1.0 knows only pause and resume. So the daemon remembers a user's pause
 * for it, and gives it whichever of the two orders follows from both.
 */
#include <string.h>

#include "daemon/ingest/connection.h"
#include "proto/util/clock.h"
#include "proto/wire/gap_reasons.h"

void enforcement_take_hello(struct connection *connection, const Kprof__Hello *hello)
{
	connection->enforcement = (struct enforcement){
		.knows_policy = hello->knows_policy,
		.untraced = hello->untraced,
		/* The job from the cgroup is not used, since the library cannot use it either. */
		.lot = policy_lot(hello->job, connection->peer.uid),
	};
}

static bool is_excluded(const struct connection *connection)
{
	const Kprof__Source *source = connection->identity.source;
	struct policy_subject subject = {.uid = source->uid,
					 .job = source->job,
					 .labels = source->labels,
					 .label_count = source->n_labels,
					 .lot = connection->enforcement.lot};
	return connection->ingest->policy && !source->imported &&
	       policy_keeper_excludes(connection->ingest->policy, &subject);
}

void enforcement_fill_welcome(struct connection *connection, Kprof__Welcome *welcome)
{
	struct enforcement *state = &connection->enforcement;
	state->welcomed = true;
	state->excluded = state->knows_policy && is_excluded(connection);
	welcome->has_excluded = welcome->excluded = state->excluded;
}

static void make_order_for_old_library(const struct enforcement *state, Kprof__Order *order)
{
	uint64_t now_ns = clock_steady_ns();
	bool paused_by_user = state->paused_until_ns > now_ns;
	kprof__order__init(order);
	order->action = state->excluded || paused_by_user ? KPROF__ACTION__ACTION_PAUSE
							  : KPROF__ACTION__ACTION_RESUME;
	order->has_duration_ns =
		!state->excluded && paused_by_user && state->paused_until_ns != UINT64_MAX;
	order->duration_ns = state->paused_until_ns - now_ns;
}

bool enforcement_update(struct connection *connection, Kprof__Order *order)
{
	struct enforcement *state = &connection->enforcement;
	if (!state->welcomed || is_excluded(connection) == state->excluded)
		return false;
	state->excluded = !state->excluded;
	if (state->knows_policy) {
		kprof__order__init(order);
		order->action = KPROF__ACTION__ACTION_POLICY;
		order->has_excluded = order->excluded = state->excluded;
	} else {
		make_order_for_old_library(state, order);
	}
	return !state->untraced;
}

void enforcement_adapt_order(struct connection *connection, Kprof__Order *order)
{
	struct enforcement *state = &connection->enforcement;
	if (state->knows_policy || order->action == KPROF__ACTION__ACTION_FLUSH)
		return;
	if (order->action == KPROF__ACTION__ACTION_RESUME)
		state->paused_until_ns = 0;
	else if (order->duration_ns && order->duration_ns < LIMIT_TIME_NS)
		state->paused_until_ns = clock_steady_ns() + order->duration_ns;
	else
		state->paused_until_ns = UINT64_MAX;
	/* The policy is asked, since a program that awaits its welcome has no verdict yet. */
	if (is_excluded(connection)) {
		kprof__order__init(order);
		order->action = KPROF__ACTION__ACTION_PAUSE;
	}
}

void enforcement_explain_pauses(const struct connection *connection, Kprof__Batch *batch)
{
	if (connection->enforcement.knows_policy || !connection->enforcement.excluded)
		return;
	for (size_t i = 0; i < batch->n_states; i++)
		if (batch->states[i]->state == KPROF__TRACING_STATE__STATE_PAUSED &&
		    !batch->states[i]->reason)
			batch->states[i]->reason = strdup(GAP_REASON_POLICY_PAUSED);
}
