/* The commands that maintain the fleet's tables: `fleet init` and `fleet expire`. */
#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/schema/expiry.h"
#include "daemon/fleet/schema/job_copy.h"

struct upkeep {
	struct answer *answer;
	struct clickhouse *server;
	Kprof__Upkeep result;
	/* These have an item for each URL. */
	bool has_failed[CLICKHOUSE_MAX_URLS];
	struct job_copy_replica filled[CLICKHOUSE_MAX_URLS];
	struct failure first_failure;
};

static int init_or_expire(struct upkeep *upkeep, size_t index)
{
	(void)index;
	struct clickhouse *server = upkeep->server;
	struct failure *failure = &upkeep->answer->failure;
	const Kprof__UpkeepRequest *request = upkeep->answer->request->upkeep;
	struct fleet_retention retention = {.minutes_ns = request->keep_minutes_ns,
					    .hours_ns = request->keep_hours_ns};
	int rc = request->init ? fleet_tables_create(server, &retention, failure)
			       : fleet_tables_check(server, &retention, failure);
	if (rc == 0 && !request->init)
		rc = expiry_drop_old(server, &retention, clock_wall_ns(),
				     &upkeep->result.dropped_partitions, failure)
			     ?: job_copy_erase_cleared(server);
	upkeep->result.keep_minutes_ns = retention.minutes_ns;
	upkeep->result.keep_hours_ns = retention.hours_ns;
	return rc;
}

static int fill_copy(struct upkeep *upkeep, size_t index)
{
	return job_copy_fill(upkeep->server, &upkeep->filled[index]);
}

static int publish_copy(struct upkeep *upkeep, size_t index)
{
	int rc = job_copy_publish(upkeep->server, upkeep->filled,
				  clickhouse_url_count(upkeep->server), index);
	if (rc == 0)
		upkeep->result.has_lacks_replicas = upkeep->result.lacks_replicas = true;
	return MIN(rc, 0);
}

/* Each server has tables of its own. One that fails does not keep the others from their turn. */
static void visit_servers(struct upkeep *upkeep, int (*visit)(struct upkeep *, size_t index))
{
	struct failure *failure = &upkeep->answer->failure;
	for (size_t i = 0; i < clickhouse_url_count(upkeep->server); i++) {
		if (upkeep->has_failed[i])
			continue;
		clickhouse_use_only(upkeep->server, i);
		upkeep->has_failed[i] = failure_from_code(failure, visit(upkeep, i)) < 0;
		if (!upkeep->first_failure.code)
			upkeep->first_failure = *failure;
		*failure = (struct failure){0};
	}
}

static int keep_up(struct upkeep *upkeep)
{
	visit_servers(upkeep, init_or_expire);
	/* Copying can take hours, so all servers get their tables first. */
	if (upkeep->answer->request->upkeep->init) {
		visit_servers(upkeep, fill_copy);
		visit_servers(upkeep, publish_copy);
	}
	upkeep->answer->failure = upkeep->first_failure;
	return upkeep->first_failure.code;
}

int fleet_answer_admin(struct answer *answer, const struct clickhouse_settings *settings)
{
	if (!settings)
		return failure_set(
			&answer->failure, -EINVAL,
			"this daemon has no fleet: name the server with --clickhouse URL");
	if (!answer->selection.peer.admin)
		return failure_set(
			&answer->failure, -EPERM,
			"only root and the daemon's admin_group may change the fleet's tables");
	struct clickhouse *server =
		clickhouse_new(settings, answer_is_abandoned, answer, &answer->failure);
	struct upkeep upkeep = {answer, server, .result = KPROF__UPKEEP__INIT};
	int rc = server ? keep_up(&upkeep) : -ENOMEM;
	clickhouse_free(server);

	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.upkeep = &upkeep.result;
	return rc == 0 ? replies_add(&answer->replies, &reply) : rc;
}
