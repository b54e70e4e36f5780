/* The thread that attends to the fleet in each interval, when woken, and once more at the end. */
#include "daemon/fleet/send/sender.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/fleet/send/round.h"
#include "proto/util/steady.h"

#define FINISH_NS (3 * SECOND_NS)

/* The caller holds the lock. */
static void wait_until(struct fleet *fleet, uint64_t due_ns, bool wakeable)
{
	while (!(wakeable && fleet->woken) && fleet->finish_by_ns == NEVER &&
	       clock_steady_ns() < due_ns)
		steady_wait(&fleet->changed, &fleet->lock, due_ns);
}

static enum occasion await_occasion(struct fleet *fleet, uint64_t due_ns)
{
	uint64_t earliest_ns = pace_earliest_ns(&fleet->pace);
	pthread_mutex_lock(&fleet->lock);
	wait_until(fleet, MIN(due_ns, earliest_ns), false);
	wait_until(fleet, due_ns, true);
	enum occasion occasion = OCCASION_CHECK;
	if (fleet->finish_by_ns != NEVER) {
		occasion = OCCASION_LAST;
	} else if (fleet->woken &&
		   clock_steady_ns() >= MIN(earliest_ns, pace_due_ns(&fleet->pace))) {
		occasion = OCCASION_WOKEN;
		fleet->woken = false;
	}
	pthread_mutex_unlock(&fleet->lock);
	return occasion;
}

static void *run(void *context)
{
	struct fleet *fleet = context;
	uint64_t due_ns = 0;
	for (enum occasion occasion = OCCASION_CHECK; occasion != OCCASION_LAST;) {
		occasion = await_occasion(fleet, due_ns);
		round_attend(fleet, occasion);
		due_ns = MIN(pace_due_ns(&fleet->pace),
			     clock_steady_ns() + pace_interval_ns(&fleet->pace));
	}
	return NULL;
}

static void fleet_free(struct fleet *fleet)
{
	fleet_page_release(&fleet->page);
	snapshot_free(fleet->snapshot);
	clickhouse_free(fleet->server);
	pthread_cond_destroy(&fleet->changed);
	free(fleet);
}

int fleet_start(const struct fleet_settings *settings, const struct store_file *file,
		struct writer *writer, struct policy_keeper *policy, struct fleet **out,
		struct failure *failure)
{
	struct fleet *fleet = malloc(sizeof(*fleet));
	if (!fleet)
		return failure_from_code(failure, -ENOMEM);
	uint64_t now_ns = clock_steady_ns();
	*fleet = (struct fleet){.settings = settings,
				.writer = writer,
				.report = {.policy = policy, .writer = writer},
				.lock = PTHREAD_MUTEX_INITIALIZER,
				.finish_by_ns = NEVER,
				.interrupted = true,
				.wall_offset_ns = clock_wall_ns() - now_ns,
				.started_ns = now_ns,
				.caught_up_ns = (int64_t)now_ns};
	steady_init(&fleet->changed);

	fleet->snapshot = snapshot_new(file, NULL, NULL);
	fleet->server =
		clickhouse_new(&settings->clickhouse, round_is_out_of_time, fleet, &fleet->failure);
	int rc = -ENOMEM;
	if (fleet->snapshot && fleet->server) {
		/* So that the lag is right from the start. The first round reports a failure. */
		round_read_facts(fleet);
		fleet->pace =
			(struct pace){settings->interval_ns, fleet->facts.node, .ended_ns = now_ns};
		rc = -pthread_create(&fleet->thread, NULL, run, fleet);
	}
	if (rc < 0)
		fleet_free(fleet);
	else
		*out = fleet;
	return failure_from_code(failure, rc);
}

void fleet_finish(struct fleet *fleet)
{
	if (!fleet)
		return;
	pthread_mutex_lock(&fleet->lock);
	fleet->finish_by_ns = clock_steady_ns() + FINISH_NS;
	pthread_cond_signal(&fleet->changed);
	pthread_mutex_unlock(&fleet->lock);
	pthread_join(fleet->thread, NULL);
	fleet_free(fleet);
}

void fleet_wake(struct fleet *fleet)
{
	if (!fleet)
		return;
	pthread_mutex_lock(&fleet->lock);
	fleet->woken = true;
	pthread_cond_signal(&fleet->changed);
	pthread_mutex_unlock(&fleet->lock);
}

struct fleet_state fleet_state(struct fleet *fleet)
{
	if (!fleet)
		return (struct fleet_state){0};
	pthread_mutex_lock(&fleet->lock);
	struct fleet_state state = fleet->state;
	state.lag_ns = clock_steady_ns() - (uint64_t)fleet->caught_up_ns;
	pthread_mutex_unlock(&fleet->lock);
	return state;
}
