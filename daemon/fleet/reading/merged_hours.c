/*
 * A node sends a rollup again whenever it has changed, so a statement reads with FINAL, which
 * takes half of its time. But ClickHouse soon merges the versions of all but the latest hours. So
 * the hours that seem merged are read as they are, and only the others with FINAL.
 *
 * The guess comes from a sample of the kernels, and no answer rests on it. Each row that is read as
 * it is adds a mark to its group's sum: 1 to a count in the low bits, and the bit of its hour.
 *
 *     | one bit for each of 40 hours | 24 bits of count |
 *
 * Two rows of one hour make a carry, so the count equals the number of bits that are set only if no
 * hour has two rows. If any group fails that test, the caller asks again with FINAL.
 */
#include "daemon/fleet/reading/merged_hours.h"

#include <sys/param.h>

#include "daemon/fleet/reading/job_rows.h"
#include "daemon/fleet/reading/times.h"
#include "daemon/fleet/reading/where.h"
#include "daemon/fleet/schema/job_copy.h"
#include "daemon/fleet/schema/upgrade.h"

#define COUNT_BITS 24
#define HOURS_PER_MARK (64 - COUNT_BITS)
/* Each mark costs about a tenth of what FINAL does. */
#define MAX_MARKS 5
#define MAX_SPAN_NS (MAX_MARKS * (HOURS_PER_MARK * HOUR_NS))
/* A kernel's key is a hash, so an eighth of the kernels lie below this. */
#define SAMPLE_END (UINT64_MAX / 8)
/* An hour that ended less than this ago may get another version at any moment. */
#define RECENT_NS (10 * MINUTE_NS)
/* The other periods are read by one thread, so with more of them nothing is gained. */
#define LEAST_MERGED_SHARE 0.75
/* The statement has each filter twice, and must stay within ClickHouse's 256 KiB. */
#define MAX_FILTERS 64

static int take_hour(void *context, struct result *row)
{
	struct intervals *merged = context;
	uint64_t start_ns = result_number(row, "start_ns");
	if (merged->count && start_ns + HOUR_NS - merged->items[0].from_ns > MAX_SPAN_NS)
		return 0;
	return intervals_add(merged, (struct window){start_ns, start_ns + HOUR_NS});
}

/* No condition here may tell two versions apart, as one on the class or the GPU could. */
static void add_all_versions(struct reading *reading, const struct intervals *hours)
{
	sql_add(&reading->select.sql, " FROM kprof." JOB_COPY_TABLE " WHERE ");
	times_add_starts(&reading->select.sql, true, hours);
	job_rows_add_owners(reading);
	where_add_kinds(&reading->select.sql, &reading->answer->selection);
}

/* An hour that the window cuts has rows that are selected by their records' times. */
static int read_sample(struct reading *reading, struct window within, struct intervals *merged)
{
	select_column(&reading->select, "start_ns", SQL_NUMBER);
	add_all_versions(reading, &reading->hours);
	sql_add(&reading->select.sql,
		" AND start_ns >= %lu AND start_ns <= %lu AND kernel < %lu GROUP BY start_ns"
		" HAVING count() = uniqExact(bitXor(source, kernel)) ORDER BY start_ns",
		within.from_ns, within.until_ns - HOUR_NS, SAMPLE_END);
	return reading_each_row(reading, take_hour, merged);
}

static bool is_most_of_the_periods(const struct reading *reading, uint64_t length_ns)
{
	uint64_t periods = intervals_length_ns(&reading->hours, reading->job_reach) / HOUR_NS +
			   intervals_length_ns(&reading->minutes, reading->job_reach) / MINUTE_NS;
	return length_ns >= HOUR_NS &&
	       (double)length_ns / HOUR_NS >= LEAST_MERGED_SHARE * (double)periods;
}

int merged_hours_guess(struct reading *reading, struct intervals *merged)
{
	const struct selection *selection = &reading->answer->selection;
	/* Shards would each send their single rows, in place of their sums. */
	if (!job_rows_are_many(reading) || upgrade_is_shard(reading->server) ||
	    selection->count > MAX_FILTERS || selection_uses(selection, FILTER_GPU) ||
	    selection_uses(selection, FILTER_CLASS))
		return 0;
	struct window past = {0, reading->now_ns - RECENT_NS};
	struct window within = window_overlap(selection->window, past);
	uint64_t most_ns =
		intervals_length_ns(&reading->hours, window_overlap(within, reading->job_reach));
	if (!is_most_of_the_periods(reading, MIN(most_ns, MAX_SPAN_NS)))
		return 0;
	int rc = read_sample(reading, within, merged);
	if (!is_most_of_the_periods(reading, intervals_length_ns(merged, WINDOW_ALL)))
		merged->count = 0;
	return rc;
}

void merged_hours_select(struct reading *reading, const struct intervals *merged)
{
	struct select *select = &reading->select;
	/* A later version may name another GPU, so both must be in one group to be noticed. */
	select_value(select, "gpu", SQL_NUMBER, "min(gpu)");
	select_value(select, "last_gpu", SQL_NUMBER, "max(gpu)");
	uint64_t span_ns = window_length_ns(intervals_hull(merged, WINDOW_ALL));
	uint64_t marks = (span_ns - 1) / (HOURS_PER_MARK * HOUR_NS) + 1;
	select_value(select, "marks", SQL_NUMBERS, "[");
	if (marks == 1)
		sql_add(&select->sql, "sum(mark)");
	for (uint64_t i = 0; marks > 1 && i < marks; i++)
		sql_add(&select->sql, "%ssum(mark * (intDiv(start_ns - %lu, %lu) = %lu))",
			i ? ", " : "", merged->items[0].from_ns, HOURS_PER_MARK * HOUR_NS, i);
	sql_add(&select->sql, "]");
}

void merged_hours_add_from(struct reading *reading, const struct intervals *merged)
{
	struct buffer *sql = &reading->select.sql;
	/* A row that was cleared has no records. It sets no bit, and so fails its group. */
	sql_add(sql,
		" FROM (SELECT *, bitShiftLeft(toUInt64(records > 0),"
		" toUInt8(intDiv(start_ns, %lu) %% %d + %d)) + 1 AS mark",
		HOUR_NS, HOURS_PER_MARK, COUNT_BITS);
	add_all_versions(reading, merged);
	sql_add(sql, " UNION ALL SELECT *, toUInt64(0) AS mark");
	job_rows_add_from(reading);
	job_rows_add_where(reading);
	where_add_kinds(sql, &reading->answer->selection);
	sql_add(sql, " AND NOT ");
	times_add_starts(sql, true, merged);
	sql_add(sql, ")");
}

bool merged_hours_row_is_exact(struct result *row)
{
	for (struct cursor marks = result_items(row, "marks", SQL_NUMBERS); rows_remain(&marks);) {
		uint64_t sum = row_take_number(&marks);
		if ((uint64_t)__builtin_popcountll(sum >> COUNT_BITS) != sum % (1U << COUNT_BITS))
			return false;
	}
	return result_number(row, "gpu") == result_number(row, "last_gpu");
}
