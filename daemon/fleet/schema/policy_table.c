/*
 * Each rule is a row of its own, so that two administrators, or one whose replica is behind, cannot
 * undo each other's rules. A removed rule stays as a row, whose time tells that it is the later.
 */
#include "daemon/fleet/schema/policy_table.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/policy/file.h"
#include "proto/policy/rules.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "proto/wire/message_copy.h"

static int take_rule(struct result *row, Kprof__Policy *policy, size_t *capacity)
{
	policy->fleet_ns = MAX(policy->fleet_ns, result_number(row, "set_ns"));
	if (result_byte(row, "removed"))
		return 0;
	if (ARRAY_RESERVE(policy->fleet_rules, *capacity, policy->n_fleet_rules + 1) < 0)
		return -ENOMEM;
	struct cursor body = result_items(row, "body", SQL_TEXT);
	Kprof__Rule *rule = kprof__rule__unpack(NULL, body.remaining, body.data);
	if (!rule)
		return -EILSEQ;
	policy->fleet_rules[policy->n_fleet_rules++] = rule;
	return 0;
}

int policy_table_read(struct clickhouse *server, Kprof__Policy **out, struct failure *failure)
{
	*out = NULL;
	Kprof__Policy *policy = message_copy(&((Kprof__Policy)KPROF__POLICY__INIT).base);
	if (!policy)
		return failure_from_code(failure, -ENOMEM);
	struct select select = {0};
	select_column(&select, "set_ns", SQL_NUMBER);
	select_column(&select, "removed", SQL_BYTE);
	select_column(&select, "body", SQL_TEXT);
	sql_add(&select.sql, " FROM kprof.policy FINAL ORDER BY set_ns, rule");
	struct result rows;
	int rc = clickhouse_select(server, &select, &rows);
	for (size_t capacity = 0; rc == 0 && result_next(&rows);)
		rc = take_rule(&rows, policy, &capacity);
	if (rc == -EILSEQ || kprof__policy__get_packed_size(policy) > POLICY_FILE_MAX_BYTES / 2)
		rc = failure_set(failure, -EILSEQ,
				 "the table kprof.policy has rows that are no rules, or too many: "
				 "truncate it, and set the rules again");
	rc = failure_from_code(failure, clickhouse_check_rows(server, &rows, rc));
	if (rc == 0)
		*out = policy;
	else
		kprof__policy__free_unpacked(policy, NULL);
	return rc;
}

/* Appends the rule as a text of RowBinary, which is its length and then its bytes. */
static void append_packed(struct buffer *out, const Kprof__Rule *rule)
{
	size_t bytes = kprof__rule__get_packed_size(rule);
	buffer_append_varint(out, bytes);
	uint8_t *room = buffer_reserve(out, bytes);
	if (room)
		out->length += kprof__rule__pack(rule, room);
}

static void add_row(struct insert *rows, const Kprof__Rule *rule, uint64_t set_ns, bool removed)
{
	Kprof__Rule conditions = *rule;
	conditions.share = conditions.set_by = 0;
	conditions.set_ns = 0;
	struct buffer key = {0};
	append_packed(&key, &conditions);
	insert_number(rows, "node", 0);
	insert_number(rows, "rule", XXH3_64bits(key.data, key.length));
	insert_number(rows, "set_ns", set_ns);
	insert_byte(rows, "removed", removed);
	append_packed(insert_column(rows, "body"), rule);
	insert_end_row(rows);
	rows->values.failed |= key.failed;
	buffer_release(&key);
}

static bool has_rule_for(const Kprof__Policy *policy, const Kprof__Rule *rule)
{
	for (size_t i = 0; i < policy->n_fleet_rules; i++)
		if (policy_same_conditions(policy->fleet_rules[i], rule))
			return true;
	return false;
}

int policy_table_write(struct clickhouse *server, const Kprof__Policy *before,
		       const Kprof__Policy *after, uint64_t change_ns)
{
	struct insert rows = {0};
	for (size_t i = 0; i < after->n_fleet_rules; i++)
		if (after->fleet_rules[i]->set_ns >= change_ns)
			add_row(&rows, after->fleet_rules[i], after->fleet_rules[i]->set_ns, false);
	for (size_t i = 0; i < before->n_fleet_rules; i++)
		if (!has_rule_for(after, before->fleet_rules[i]))
			add_row(&rows, before->fleet_rules[i], change_ns, true);
	/* Nodes keep the rules that a table has lost, until they see a later change. */
	if (rows.row_count == 0)
		add_row(&rows, &(Kprof__Rule)KPROF__RULE__INIT, change_ns, true);
	return clickhouse_insert(server, "kprof.policy", &rows);
}
