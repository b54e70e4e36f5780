/* Writes a selection's filters as conditions of SQL. */
#include "daemon/fleet/reading/where.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/fleet/client/clickhouse.h"
#include "proto/wire/job.h"

/* So much of a pattern narrows the names enough, and all filters together fit a statement. */
#define PATTERN_BYTES 200
/* No text of a source is longer, and so none is equal to a longer value. */
#define LONGEST_TEXT_BYTES (2 * LIMIT_TEXT_BYTES + 1)

typedef void condition_writer(struct buffer *sql, const struct condition *condition);

/* The filters of one key, as alternatives. */
static void add_any(struct buffer *sql, const struct selection *selection, enum filter_key key,
		    condition_writer *write)
{
	if (!selection_uses(selection, key))
		return;
	const char *joint = " AND (";
	for (size_t i = 0; i < selection->count; i++) {
		if (selection->conditions[i].key != key)
			continue;
		sql_add(sql, "%s", joint);
		write(sql, &selection->conditions[i]);
		joint = " OR ";
	}
	sql_add(sql, ")");
}

/* An empty column is one that is not known, which no value selects. */
static bool can_match(const char *text)
{
	return *text && strlen(text) <= LONGEST_TEXT_BYTES;
}

/* The tables name their columns after the filters, except that a user is a uid. */
static void write_identity(struct buffer *sql, const struct condition *condition)
{
	const struct filter_definition *filter = &filter_definitions[condition->key];
	if (filter->type != FILTER_TYPE_TEXT) {
		sql_add(sql, "%s = %lu", filter->type == FILTER_TYPE_USER ? "uid" : filter->name,
			condition->number);
	} else if (can_match(condition->text)) {
		sql_add(sql, "%s = ", condition->key == FILTER_EXACT_JOB ? "job" : filter->name);
		sql_add_text(sql, condition->text);
	} else {
		sql_add(sql, "0");
	}
}

void where_add_user(struct buffer *sql, const struct selection *selection)
{
	if (!selection->peer.admin)
		sql_add(sql, " AND uid = %u", selection->peer.uid);
	add_any(sql, selection, FILTER_USER, write_identity);
}

void where_add_label_value(struct buffer *sql, const char *key)
{
	sql_add(sql, "substring(arrayFirst(label -> position(label, '%s=') = 1, labels), %zu)", key,
		strlen(key) + 2);
}

/* Only kprof.sources has labels, so a condition on them in another table is a subquery. */
enum table {
	TABLE_SOURCES,
	TABLE_OTHER,
};

static void begin_on_labels(struct buffer *sql, enum table table)
{
	sql_add(sql, table == TABLE_SOURCES
			     ? "("
			     : "source GLOBAL IN (SELECT source FROM kprof.sources WHERE ");
}

static void write_namespace(struct buffer *sql, const struct condition *condition)
{
	if (!can_match(condition->text)) {
		sql_add(sql, "0");
		return;
	}
	where_add_label_value(sql, JOB_LABEL_NAMESPACE);
	sql_add(sql, " = ");
	sql_add_text(sql, strcmp(condition->text, JOB_NO_NAMESPACE) == 0 ? "" : condition->text);
}

static void add_namespaces(struct buffer *sql, const struct selection *selection, enum table table)
{
	if (!selection_uses(selection, FILTER_NAMESPACE))
		return;
	sql_add(sql, " AND ");
	begin_on_labels(sql, table);
	sql_add(sql, "1");
	add_any(sql, selection, FILTER_NAMESPACE, write_namespace);
	sql_add(sql, ")");
}

/* Writes " OR" and a condition for the filters on jobs that are names of Slurm's, if any is. */
static void add_slurm_names(struct buffer *sql, const struct selection *selection, enum table table)
{
	bool any = false;
	for (size_t i = 0; i < selection->count; i++) {
		if (selection->conditions[i].key != FILTER_JOB)
			continue;
		struct slurm_name name =
			slurm_name_parse(selection->conditions[i].text, selection->whole_arrays);
		/* The values have only letters and digits. */
		for (size_t j = 0; j < name.count; j++) {
			sql_add(sql, j == 0 || name.any ? " OR " : " AND ");
			if (!any)
				begin_on_labels(sql, table);
			any = true;
			sql_add(sql, "has(labels, '%s=%s')", name.labels[j].key,
				name.labels[j].value);
		}
	}
	if (any)
		sql_add(sql, ")");
}

static void add_jobs(struct buffer *sql, const struct selection *selection, enum table table)
{
	if (!selection_uses(selection, FILTER_JOB))
		return;
	sql_add(sql, " AND (1");
	add_any(sql, selection, FILTER_JOB, write_identity);
	add_slurm_names(sql, selection, table);
	sql_add(sql, ")");
}

static void add_identity(struct buffer *sql, const struct selection *selection, enum table table)
{
	where_add_user(sql, selection);
	add_jobs(sql, selection, table);
	add_namespaces(sql, selection, table);
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (filter_definitions[key].scope == FILTER_SCOPE_SOURCE && key != FILTER_USER &&
		    key != FILTER_LABEL && key != FILTER_JOB && key != FILTER_NAMESPACE)
			add_any(sql, selection, key, write_identity);
}

void where_add_jobs_of_sources(struct buffer *sql, const struct selection *selection)
{
	add_jobs(sql, selection, TABLE_SOURCES);
	add_any(sql, selection, FILTER_EXACT_JOB, write_identity);
}

static void add_labels(struct buffer *sql, const struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		const struct condition *condition = &selection->conditions[i];
		if (condition->key != FILTER_LABEL)
			continue;
		sql_add(sql, " AND has(labels, ");
		sql_add_text(sql, can_match(condition->text) ? condition->text : "");
		sql_add(sql, ")");
	}
}

void where_add_uncleared(struct buffer *sql)
{
	sql_add(sql, " AND source GLOBAL NOT IN (SELECT source FROM kprof.cleared)");
}

/* ClickHouse's lower, like a pattern on a node, knows only ASCII. */
static void add_lower_text(struct buffer *sql, const char *text, size_t bytes)
{
	char lower[LONGEST_TEXT_BYTES + 1] = "";
	for (size_t i = 0; i < MIN(bytes, LONGEST_TEXT_BYTES); i++)
		lower[i] = (char)tolower((unsigned char)text[i]);
	sql_add_text(sql, lower);
}

static void write_gpu(struct buffer *sql, const struct condition *condition)
{
	if (condition->exact) {
		sql_add(sql, "lower(gpu_uuid) = ");
		add_lower_text(sql, condition->text, strlen(condition->text));
	} else {
		sql_add(sql, "gpu_index = %lu", condition->number);
	}
}

static void write_has_gpu(struct buffer *sql, const struct condition *condition)
{
	sql_add(sql, "empty(gpu_uuids) OR arrayExists((gpu_uuid, gpu_index) -> ");
	write_gpu(sql, condition);
	sql_add(sql, ", gpu_uuids, gpu_indexes)");
}

void where_add_sources(struct buffer *sql, const struct selection *selection)
{
	add_identity(sql, selection, TABLE_SOURCES);
	add_labels(sql, selection);
	if (!window_covers(selection->window, WINDOW_ALL))
		sql_add(sql, " AND reach_until_ns > %lu AND reach_from_ns < %lu",
			selection->window.from_ns, selection->window.until_ns);
}

void where_add_gpus_of_sources(struct buffer *sql, const struct selection *selection)
{
	add_any(sql, selection, FILTER_GPU, write_has_gpu);
}

static bool takes_every_source(const struct selection *selection)
{
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (selection_uses(selection, key) &&
		    (filter_definitions[key].scope == FILTER_SCOPE_SOURCE || key == FILTER_GPU))
			return false;
	return selection->peer.admin;
}

void where_add_of_sources(struct buffer *sql, const struct selection *selection, uint64_t first_era)
{
	where_add_uncleared(sql);
	if (takes_every_source(selection))
		return;
	/* An earlier version of a source has the same identity, but may lack its GPUs. */
	sql_add(sql, " AND source GLOBAL IN (SELECT source FROM kprof.sources%s WHERE era >= %lu",
		selection_uses(selection, FILTER_GPU) ? " FINAL" : "", first_era);
	where_add_sources(sql, selection);
	where_add_gpus_of_sources(sql, selection);
	sql_add(sql, ")");
}

void where_add_gpus(struct buffer *sql, const struct selection *selection)
{
	add_any(sql, selection, FILTER_GPU, write_gpu);
}

void where_add_owners(struct buffer *sql, const struct selection *selection)
{
	add_identity(sql, selection, TABLE_OTHER);
	where_add_gpus(sql, selection);
	where_add_uncleared(sql);
	if (!selection_uses(selection, FILTER_LABEL))
		return;
	sql_add(sql, " AND source GLOBAL IN (SELECT source FROM kprof.sources WHERE 1");
	add_labels(sql, selection);
	sql_add(sql, ")");
}

void where_add_kinds(struct buffer *sql, const struct selection *selection)
{
	const char *joint = " AND kind IN (";
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		if (selection->kinds & 1U << kind) {
			sql_add(sql, "%s%d", joint, kind);
			joint = ", ";
		}
	}
	sql_add(sql, ")");
}

static void write_class(struct buffer *sql, const struct condition *condition)
{
	sql_add(sql, "class = '%s'", kernel_class_name(condition->number));
}

void where_add_classes(struct buffer *sql, const struct selection *selection)
{
	add_any(sql, selection, FILTER_CLASS, write_class);
}

/* Whatever the pattern matches holds the longest of its pieces, in one of its forms. */
static void write_pattern(struct buffer *sql, const struct condition *condition)
{
	const char *longest = "";
	size_t longest_bytes = 0;
	for (const char *piece = condition->text; *piece; piece += *piece == '*') {
		size_t bytes = strcspn(piece, "*");
		if (bytes > longest_bytes) {
			longest = piece;
			longest_bytes = bytes;
		}
		piece += bytes;
	}
	if (longest_bytes == 0) {
		sql_add(sql, "1");
		return;
	}
	sql_add(sql, "position(lower(concat(name, raw_name, short_name)), ");
	add_lower_text(sql, longest, MIN(longest_bytes, PATTERN_BYTES));
	sql_add(sql, ") > 0");
	uint64_t id;
	if (selection_parse_id(condition->text, &id))
		sql_add(sql, " OR kernel_id = %lu", id);
}

void where_add_patterns(struct buffer *sql, const struct selection *selection)
{
	add_any(sql, selection, FILTER_KERNEL, write_pattern);
}
