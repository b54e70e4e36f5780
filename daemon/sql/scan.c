/*
 * Reads the rows of a virtual table from a snapshot of the store. A table of rollups has the stored
 * periods, and also the blocks that were not rolled up yet, which are summed here.
 */
#include "daemon/sql/scan.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

/* A row's id is that of its part, times this, plus its place there. */
#define IDS_PER_PART (INT64_C(1) << 24)

struct scan_part {
	int (*read)(struct scan *scan, const struct scan_part *part);
	struct known_source *source;
	/* Of a block or a period. */
	int64_t id;
	struct window window;
};

static int explain(struct scan *scan, int rc)
{
	return rc < 0 ? failure_from_code(&scan->failure,
					  snapshot_explain(scan->snapshot, rc, &scan->failure))
		      : 0;
}

int scan_open(struct scan *scan, sqlite3 *connection, const struct table_definition *table)
{
	scan->table = table;
	/* Whoever can read the file sees all of it. */
	scan->selection.peer.admin = true;
	scan->selection.window = WINDOW_ALL;
	scan->selection.kinds = KINDS_ALL;
	int rc = snapshot_borrow(connection, &scan->snapshot, &scan->failure);
	scan->catalog = (struct catalog){.snapshot = scan->snapshot,
					 .selection = &scan->selection,
					 .failure = &scan->failure};
	return rc;
}

static void release_rows(struct scan *scan)
{
	for (size_t i = 0; scan->table->subject == TABLE_OF_ROLLUPS && i < scan->row_count; i++)
		rollup_release(&scan->rows[i].rollup);
	scan->row_count = scan->row = 0;
	block_release(&scan->block);
}

void scan_clear_conditions(struct scan *scan)
{
	scan->window = WINDOW_ALL;
	for (int i = 0; i < SQL_SOURCE_COLUMNS; i++) {
		free(scan->conditions[i].text);
		scan->conditions[i] = (struct source_condition){0};
	}
}

void scan_close(struct scan *scan)
{
	release_rows(scan);
	scan_clear_conditions(scan);
	catalog_release(&scan->catalog);
	snapshot_give_back(scan->snapshot);
	free(scan->parts);
	free(scan->rows);
}

/* Sets *row to a new row, which is valid until the next one is added. */
static int add_row(struct scan *scan, const struct scan_part *part, int64_t id,
		   struct scan_row **row)
{
	if (ARRAY_RESERVE(scan->rows, scan->row_capacity, scan->row_count + 1) < 0)
		return -ENOMEM;
	*row = &scan->rows[scan->row_count++];
	**row = (struct scan_row){.id = id, .source = part->source, .rollup = ROLLUP_EMPTY};
	return 0;
}

static int name_row(struct scan *scan, struct scan_row *row, int64_t name, uint64_t device)
{
	/* Neighbours mostly have the same device, and often the same name. */
	const struct scan_row *before = row > scan->rows ? row - 1 : NULL;
	int rc = 0;
	if (before && before->name->id == name)
		row->name = before->name;
	else
		rc = catalog_name(&scan->catalog, name, &row->name);
	if (rc == 0 && before && before->device && before->device->facts.ordinal == device)
		row->device = before->device;
	else if (rc == 0)
		rc = catalog_device(&scan->catalog, row->source, device, &row->device);
	return rc;
}

static int report_damage(struct scan *scan, const char *what, const struct scan_part *part)
{
	return failure_set(&scan->failure, -EBADMSG,
			   "%s damaged, of source_id %ld with start_ns from %lu to %lu: conditions "
			   "on these two can leave that out",
			   what, part->source->stored.id, part->window.from_ns,
			   part->window.until_ns - 1);
}

static int add_losses(void *context, const struct period *hour)
{
	struct scan_row *row = context;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		uint64_t *sum =
			cause == KPROF__LOSS_CAUSE__LOSS_INVALID ? &row->invalid : &row->dropped;
		*sum = stats_sum(*sum, hour->losses[cause]);
	}
	return 0;
}

static int read_source(struct scan *scan, const struct scan_part *part)
{
	struct scan_row *row;
	int rc = add_row(scan, part, part->id, &row);
	return rc == 0 ? snapshot_each_hour(scan->snapshot, part->id, WINDOW_ALL, add_losses, row)
		       : rc;
}

static int read_block(struct scan *scan, const struct scan_part *part)
{
	int rc = snapshot_read_block(scan->snapshot, part->id, &scan->block);
	return rc == -EBADMSG ? report_damage(scan, "a block of records is", part) : rc;
}

static const struct block_name *name_of_record(const struct block *block, size_t record)
{
	return &block->names[block->shapes[block->records.columns[COLUMN_SHAPE][record]].name];
}

static int read_records(struct scan *scan, const struct scan_part *part)
{
	const struct records *records = &scan->block.records;
	int rc = read_block(scan, part);
	for (size_t record = 0; rc == 0 && record < records->count; record++) {
		const struct block_name *name = name_of_record(&scan->block, record);
		uint64_t start_ns = records->columns[COLUMN_START][record];
		if (!kind_is_in(name->kind, scan->table->kinds) ||
		    !window_holds(scan->window, start_ns))
			continue;
		struct scan_row *row;
		rc = add_row(scan, part, part->id * IDS_PER_PART + (int64_t)record, &row);
		if (rc < 0)
			break;
		row->record = record;
		row->start_ns = start_ns;
		rc = name_row(scan, row, name->id, records_value(records, COLUMN_DEVICE, record));
	}
	return rc;
}

/* Sums a block that the daemon has not rolled up yet. */
static int read_new_rollups(struct scan *scan, const struct scan_part *part)
{
	const struct records *records = &scan->block.records;
	int rc = read_block(scan, part);
	/* For each name, this holds the index of its latest row plus 1. */
	size_t *latest = calloc(scan->block.name_count + 1, sizeof(*latest));
	rc = latest || rc < 0 ? rc : -ENOMEM;
	for (size_t record = 0; rc == 0 && record < records->count; record++) {
		const struct block_name *name = name_of_record(&scan->block, record);
		size_t *index = &latest[name - scan->block.names];
		uint64_t device = records_value(records, COLUMN_DEVICE, record);
		uint64_t start_ns = records->columns[COLUMN_START][record];
		start_ns -= start_ns % scan->table->period_ns;
		struct scan_row *row = *index ? &scan->rows[*index - 1] : NULL;
		if (!*index || row->start_ns != start_ns ||
		    records_value(records, COLUMN_DEVICE, row->record) != device) {
			rc = add_row(scan, part, -(part->id * IDS_PER_PART + (int64_t)record),
				     &row);
			if (rc < 0)
				break;
			*index = scan->row_count;
			row->record = record;
			row->start_ns = start_ns;
			rc = name_row(scan, row, name->id, device);
		}
		if (rc == 0)
			rc = rollup_add_row(&row->rollup, records, record);
	}
	free(latest);
	return rc;
}

static int take_rollup(void *context, const struct rollup_row *stored)
{
	struct scan *scan = context;
	const struct scan_part *part = &scan->parts[scan->next_part - 1];
	struct scan_row *row;
	int rc = add_row(scan, part, part->id * IDS_PER_PART + (int64_t)scan->row_count, &row);
	if (rc < 0)
		return rc;
	row->start_ns = part->window.from_ns;
	rc = rollup_decode(stored->encoded, row->start_ns, &row->rollup);
	if (rc == -EBADMSG)
		return report_damage(scan, "statistics are", part);
	return rc == 0 ? name_row(scan, row, stored->name, stored->device) : rc;
}

static int read_rollups(struct scan *scan, const struct scan_part *part)
{
	struct period period = {.id = part->id};
	int rc = 0;
	for (int kind = 0; rc == 0 && kind < KIND_COUNT; kind++)
		if (kind_is_in(kind, scan->table->kinds))
			rc = snapshot_each_rollup(scan->snapshot, &period, kind, SNAPSHOT_ANY,
						  take_rollup, scan);
	return rc;
}

static bool meets_number(const struct source_condition *condition, bool known, int64_t number)
{
	return !condition->given || (known && condition->number == number);
}

static bool meets_text(const struct source_condition *condition, const char *text)
{
	if (!condition->given || !text)
		return !condition->given;
	if (condition->text)
		return strcmp(condition->text, text) == 0;
	/*
	 * For job = 4812, SQLite may convert the text to a number, and then '4.812e3' matches too.
	 */
	return strpbrk(text, ".eE") ? strspn(text, "0123456789+-.eE \t\n\v\f\r") == strlen(text)
				    : strtoll(text, NULL, 10) == condition->number;
}

static bool is_wanted(const struct scan *scan, const struct known_source *source)
{
	const struct source_condition *conditions = scan->conditions;
	const Kprof__Source *identity = source->stored.identity;
	/* A cleared source is not selected. */
	return source->selected &&
	       meets_number(&conditions[SQL_SOURCE_ID], true, source->stored.id) &&
	       meets_text(&conditions[SQL_JOB], identity->job) &&
	       meets_number(&conditions[SQL_RANK], identity->has_rank, identity->rank) &&
	       meets_text(&conditions[SQL_HOST], identity->host) &&
	       meets_number(&conditions[SQL_PID], identity->has_pid, identity->pid) &&
	       meets_number(&conditions[SQL_UID], true, identity->uid);
}

/* Returns 1 if the part was added, 0 if its source is not wanted, or a negative errno. */
static int plan_part(struct scan *scan, int64_t source, struct scan_part part)
{
	int rc = catalog_source(&scan->catalog, source, &part.source);
	if (rc < 0 || !is_wanted(scan, part.source))
		return rc;
	if (ARRAY_RESERVE(scan->parts, scan->part_capacity, scan->part_count + 1) < 0)
		return -ENOMEM;
	scan->parts[scan->part_count++] = part;
	return 1;
}

static int error_or_zero(int rc)
{
	return rc < 0 ? rc : 0;
}

static int plan_source(void *context, int64_t id)
{
	return error_or_zero(
		plan_part(context, id, (struct scan_part){.read = read_source, .id = id}));
}

static bool shows_family(const struct table_definition *table, enum family family)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (kind_is_in(kind, table->kinds) && kind_family(kind) == family)
			return true;
	return false;
}

static int plan_block(void *context, const struct block_row *block)
{
	struct scan *scan = context;
	bool records = scan->table->subject == TABLE_OF_RECORDS;
	if (!shows_family(scan->table, block->family))
		return 0;
	return error_or_zero(plan_part(scan, block->source,
				       (struct scan_part){records ? read_records : read_new_rollups,
							  NULL,
							  block->id,
							  {block->first_ns, block->last_ns + 1}}));
}

static int plan_period(void *context, const struct period *period)
{
	struct scan *scan = context;
	if (!window_holds(scan->window, period->window.from_ns))
		return 0;
	int rc = plan_part(scan, period->source,
			   (struct scan_part){read_rollups, NULL, period->id, period->window});
	return rc > 0 && period->damaged
		       ? report_damage(scan, "statistics are", &scan->parts[scan->part_count - 1])
		       : error_or_zero(rc);
}

/* A period that has been deleted in part has expired, and is left out as a whole. */
static int plan_hour(void *context, const struct period *hour)
{
	struct scan *scan = context;
	if (scan->table->period_ns == HOUR_NS)
		return hour->expiring ? 0 : plan_period(scan, hour);
	struct known_source *source;
	int rc = catalog_source(&scan->catalog, hour->source, &source);
	struct window kept = window_overlap(window_overlap(hour->window, scan->window),
					    (struct window){hour->minutes_gone_ns, INT64_MAX});
	return rc < 0 || !is_wanted(scan, source) || window_is_empty(kept)
		       ? rc
		       : snapshot_each_minute(scan->snapshot, hour->source, kept, plan_period,
					      scan);
}

static int plan_rollups(struct scan *scan, int64_t source)
{
	uint64_t period_ns = scan->table->period_ns;
	/* The starts of the records whose periods start in the window. */
	struct window starts = {scan->window.from_ns + period_ns - 1,
				MIN(scan->window.until_ns, LIMIT_TIME_NS) + period_ns - 1};
	starts.from_ns -= starts.from_ns % period_ns;
	starts.until_ns -= starts.until_ns % period_ns;
	int rc = snapshot_each_hour(scan->snapshot, source, scan->window, plan_hour, scan);
	return rc == 0 && !window_is_empty(starts)
		       ? snapshot_each_new_block(scan->snapshot, starts, plan_block, scan)
		       : rc;
}

static int plan(struct scan *scan)
{
	const struct source_condition *id = &scan->conditions[SQL_SOURCE_ID];
	int64_t source = id->given ? id->number : SNAPSHOT_ANY;
	if (window_is_empty(scan->window))
		return 0;
	if (scan->table->subject == TABLE_OF_ROLLUPS)
		return plan_rollups(scan, source);
	if (scan->table->subject == TABLE_OF_RECORDS)
		return snapshot_each_block(scan->snapshot, source, scan->window, plan_block, scan);
	return id->given ? plan_source(scan, source)
			 : snapshot_each_source(scan->snapshot, plan_source, scan);
}

static int find_row(struct scan *scan)
{
	int rc = 0;
	while (rc == 0 && scan->row == scan->row_count && scan->next_part < scan->part_count) {
		release_rows(scan);
		if (scan->catalog.bytes > scan->nameless_bytes + CATALOG_KEPT_BYTES) {
			catalog_forget_names(&scan->catalog);
			scan->nameless_bytes = scan->catalog.bytes;
		}
		const struct scan_part *part = &scan->parts[scan->next_part++];
		rc = part->read(scan, part);
	}
	return explain(scan, rc);
}

int scan_start(struct scan *scan)
{
	assert(scan->snapshot);
	release_rows(scan);
	scan->part_count = scan->next_part = 0;
	int rc = plan(scan);
	return rc == 0 ? find_row(scan) : explain(scan, rc);
}

int scan_next(struct scan *scan)
{
	return ++scan->row < scan->row_count ? 0 : find_row(scan);
}
