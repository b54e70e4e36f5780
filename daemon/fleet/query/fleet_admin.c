/* The commands that maintain the fleet's tables: `fleet init` and `fleet expire`. */
#include <errno.h>

#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/schema/expiry.h"

static int init_or_expire(struct answer *answer, struct clickhouse *server, Kprof__Upkeep *result)
{
	const Kprof__UpkeepRequest *request = answer->request->upkeep;
	struct fleet_retention retention = {.minutes_ns = request->keep_minutes_ns,
					    .hours_ns = request->keep_hours_ns};
	int rc = request->init ? fleet_tables_create(server, &retention, &answer->failure)
			       : fleet_tables_check(server, &retention, &answer->failure);
	if (rc == 0 && !request->init)
		rc = expiry_drop_old(server, &retention, clock_wall_ns(),
				     &result->dropped_partitions, &answer->failure);
	result->keep_minutes_ns = retention.minutes_ns;
	result->keep_hours_ns = retention.hours_ns;
	return rc;
}

/* Each server has tables of its own. One that fails does not keep the others from their turn. */
static int visit_servers(struct answer *answer, struct clickhouse *server, Kprof__Upkeep *result)
{
	struct failure first = {0};
	for (size_t i = 0; i < clickhouse_url_count(server); i++) {
		clickhouse_use_only(server, i);
		failure_from_code(&answer->failure, init_or_expire(answer, server, result));
		if (!first.code)
			first = answer->failure;
		answer->failure = (struct failure){0};
	}
	answer->failure = first;
	return first.code;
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
	Kprof__Upkeep result = KPROF__UPKEEP__INIT;
	int rc = server ? visit_servers(answer, server, &result) : -ENOMEM;
	clickhouse_free(server);

	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.upkeep = &result;
	return rc == 0 ? replies_add(&answer->replies, &reply) : rc;
}
