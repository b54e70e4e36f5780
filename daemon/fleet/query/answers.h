/*
 * The commands that are answered from ClickHouse. Each sends its replies, but not the coverage that
 * ends the answer, and returns 0 or a negative errno. `settings` is NULL if no fleet is configured,
 * and the command then fails with a message that says so.
 */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "daemon/query/answer/answer.h"

/* Sends the statistics of the selected rollups, in groups. */
int fleet_answer_query(struct answer *answer, const struct clickhouse_settings *settings);
/* Sends for how long each selected GPU or process was busy. */
int fleet_answer_busy(struct answer *answer, const struct clickhouse_settings *settings);
/* Sends the status of each selected source, as its node last sent it. */
int fleet_answer_status(struct answer *answer, const struct clickhouse_settings *settings);
/* Sends each node's latest report. */
int fleet_answer_nodes(struct answer *answer, const struct clickhouse_settings *settings);
/* Sends the fleet's rules, after changing them if an administrator asks for that. */
int fleet_answer_policy(struct answer *answer, const struct clickhouse_settings *settings);
/* Creates the tables or drops their old partitions. Returns -EPERM unless an administrator asks. */
int fleet_answer_admin(struct answer *answer, const struct clickhouse_settings *settings);
/*
 * Adds the nodes that have the selected records to a failure of -EREMOTE, which says that the
 * answer needs single records. Returns -EREMOTE.
 */
int fleet_refer_to_nodes(struct answer *answer, const struct clickhouse_settings *settings);
