/* Opens and closes one answer's use of ClickHouse, and hands its rows to visitors. */
#include "daemon/fleet/reading/reading.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/reading/nodes.h"
#include "daemon/fleet/schema/upgrade.h"
#include "proto/util/text.h"

/* A replica is always a moment behind, as are the nodes. */
#define USUAL_REPLICA_DELAY_S 2

static const struct caveat_type caveat_types[FLEET_CAVEAT_COUNT] = {
#define CAVEAT(name, code, text) {code, text},
#include "daemon/fleet/reading/caveats.def"
#undef CAVEAT
};

void reading_note(struct reading *reading, enum fleet_caveat caveat, uint64_t count,
		  struct window window)
{
	caveat_note_add(&reading->caveats[caveat], count, window);
}

void reading_note_window(struct reading *reading, enum fleet_caveat caveat, struct window window)
{
	reading_note(reading, caveat, !window_is_empty(window), window);
}

int reading_each_row(struct reading *reading, row_visitor *visit, void *context)
{
	struct result rows;
	int rc = clickhouse_select(reading->server, &reading->select, &rows);
	while (rc == 0 && result_next(&rows))
		rc = visit(context, &rows);
	return clickhouse_check_rows(reading->server, &rows, rc);
}

int reading_each_shared_row(struct reading *reading, row_visitor *visit, void *context)
{
	reading->select.may_share = true;
	return reading_each_row(reading, visit, context);
}

int reading_keep_text(struct reading *reading, struct cursor text, char **kept)
{
	*kept = NULL;
	if (text.remaining == 0)
		return 0;
	char *valid = text_from_bytes(text.data, text.remaining);
	int rc = valid ? catalog_intern_text(&reading->answer->catalog, valid, (const char **)kept)
		       : -ENOMEM;
	free(valid);
	return rc;
}

int reading_refuse(struct answer *answer, const char *flag, const char *value)
{
	return failure_set(&answer->failure, -EREMOTE,
			   "%s%s needs single records, and the fleet has only statistics", flag,
			   value);
}

static int refuse_setting(void *context, struct result *row)
{
	struct reading *reading = context;
	char *setting;
	int rc = reading_keep_text(reading, result_items(row, "setting", SQL_TEXT), &setting);
	if (rc < 0 || !setting)
		return rc < 0 ? rc : -EBADMSG;
	return failure_set(&reading->answer->failure, -EREMOTEIO,
			   "ClickHouse has %.100s for this user, and so could leave rows out "
			   "without saying so: remove that from the user's profile",
			   setting);
}

/* They are looked at and not overridden, since a read-only user may set nothing. */
static int check_settings(struct reading *reading)
{
	select_value(&reading->select, "setting", SQL_TEXT, "concat(name, ' = ', value)");
	sql_add(&reading->select.sql,
		" FROM system.settings WHERE changed AND"
		" ((name LIKE '%%overflow_mode%%' AND value != 'throw') OR"
		" (name IN ('skip_unavailable_shards', 'distributed_group_by_no_merge', 'limit',"
		" 'offset') AND value NOT IN ('0', 'false', '')))");
	return reading_each_shared_row(reading, refuse_setting, reading);
}

static int take_replica_delay(void *context, struct result *row)
{
	struct reading *reading = context;
	uint64_t seconds = MIN(result_number(row, "seconds"), reading->now_ns / SECOND_NS);
	/* What it lacks may be a node's backlog, of any time. */
	if (seconds > USUAL_REPLICA_DELAY_S)
		reading_note(reading, FLEET_CAVEAT_REPLICA_BEHIND, seconds, WINDOW_ALL);
	return 0;
}

/* Each table is replicated by itself, so a node's heartbeat may be here before its data. */
static int check_replica(struct reading *reading)
{
	if (!upgrade_is_replicated(reading->server))
		return 0;
	select_value(&reading->select, "seconds", SQL_NUMBER, "toUInt64(max(absolute_delay))");
	sql_add(&reading->select.sql,
		" FROM system.replicas WHERE database IN ('kprof', 'kprof_shard')");
	return reading_each_shared_row(reading, take_replica_delay, reading);
}

/* A reply counts towards the bound on the asker's memory while it is still coming. */
static bool must_stop(void *context)
{
	struct reading *reading = context;
	size_t before_bytes = reading->reply_bytes;
	reading->reply_bytes = MAX(before_bytes, clickhouse_reply_bytes(reading->server));
	return catalog_count_memory(&reading->answer->catalog,
				    reading->reply_bytes - before_bytes) < 0 ||
	       answer_is_abandoned(reading->answer);
}

int reading_begin_without_nodes(struct reading *reading, struct answer *answer,
				const struct clickhouse_settings *settings)
{
	*reading = (struct reading){.answer = answer, .now_ns = clock_wall_ns()};

	if (!settings)
		return failure_set(&answer->failure, -ENOLINK,
				   "this daemon is not part of a fleet: set clickhouse in its "
				   "configuration, or give kprofctl --clickhouse URL");
	reading->server = clickhouse_new(settings, must_stop, reading, &answer->failure);
	if (!reading->server)
		return -ENOMEM;
	clickhouse_share(reading->server, answer->selection.peer.uid, answer->request->command_id);
	int rc = fleet_tables_check(reading->server, &reading->retention, &answer->failure);
	if (rc == 0)
		rc = check_settings(reading);
	return rc == 0 ? check_replica(reading) : rc;
}

int reading_begin(struct reading *reading, struct answer *answer,
		  const struct clickhouse_settings *settings)
{
	/* Before any data, which is then at least as new as what the nodes have reported. */
	return reading_begin_without_nodes(reading, answer, settings) ?: nodes_read(reading);
}

static int compare_keys(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(uint64_t));
}

static uint64_t count_distinct(struct buffer *keys)
{
	size_t count = keys->length / sizeof(uint64_t);
	if (count == 0)
		return 0;
	qsort(keys->data, count, sizeof(uint64_t), compare_keys);
	uint64_t distinct = 1;
	for (size_t at = sizeof(uint64_t); at < keys->length; at += sizeof(uint64_t))
		distinct += compare_keys(keys->data + at - sizeof(uint64_t), keys->data + at) != 0;
	return distinct;
}

int reading_end(struct reading *reading, int rc)
{
	if (rc == 0 && reading->sources.failed)
		rc = -ENOMEM;
	if (rc == 0)
		reading->answer->coverage.sources = count_distinct(&reading->sources);
	for (int caveat = 0; rc == 0 && caveat < FLEET_CAVEAT_COUNT; caveat++)
		caveat_add(&reading->answer->coverage.further_caveats, &caveat_types[caveat],
			   &reading->caveats[caveat]);
	buffer_release(&reading->sources);
	buffer_release(&reading->job_keys);
	buffer_release(&reading->select.sql);
	intervals_release(&reading->hours);
	intervals_release(&reading->minutes);
	nodes_release(reading);
	clickhouse_free(reading->server);
	return rc;
}
