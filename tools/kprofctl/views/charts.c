/* Draws histograms of durations, and sparklines over time, as text. */
#include "tools/kprofctl/views/charts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/group_rows.h"

#define WIDEST_CHART 120
#define NARROWEST_CHART 8
#define HISTOGRAM_LINES 20
#define MAX_SERIES 5
#define LEVELS 8
/* A sparkline's height stands for at least this share of its highest value, so noise stays flat. */
#define SMALLEST_SPAN 0.4
/* A mark whose time the data covers less than this is partial. */
#define WHOLE_SHARE 0.97
/* A partial mark with fewer than this share of a whole one's calls has no average worth drawing. */
#define FEW_CALLS_SHARE 0.1
/* "  total " before a sparkline, and "  1.23ms to 4.56ms" after it. */
#define SPARKLINE_MARGINS 27
#define TIME_KEYS (GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR))

struct glyphs {
	const char *wide[LEVELS]; /* from an eighth of a cell to all of it */
	const char *high[LEVELS];
};

static const struct glyphs *choose_glyphs(void)
{
	static const struct glyphs blocks = {{"▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"},
					     {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
	static const struct glyphs ascii = {{".", ".", ".", "#", "#", "#", "#", "#"},
					    {"_", ".", "-", ":", "=", "+", "*", "#"}};
	static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG", NULL};
	for (const char *const *name = variables; *name; name++) {
		const char *locale = getenv(*name);
		if (locale && *locale)
			return strcasestr(locale, "utf") ? &blocks : &ascii;
	}
	return &ascii;
}

static size_t line_width(const struct output *output)
{
	return output->width ? output->width : OUTPUT_USUAL_WIDTH;
}

static size_t chart_width(const struct output *output, size_t margins)
{
	size_t width = MAX(line_width(output), margins + NARROWEST_CHART);
	return MIN(width - margins, WIDEST_CHART);
}

static void draw_title(struct buffer *out, const struct output *output, const struct groups *groups,
		       const struct group *group, unsigned left_out)
{
	struct buffer keys = {0};
	struct buffer visible = {0};
	group_rows_format_keys(&keys, group, &groups->grouping, left_out);
	escape_visible(&visible, text_finish(&keys));
	escape_truncate(out, text_finish(&visible), line_width(output));
	text_append(out, keys.length ? "\n" : "");
	out->failed |= keys.failed || visible.failed;
	buffer_release(&keys);
	buffer_release(&visible);
}

/* Returns the longest duration that falls in this bucket or an earlier one. */
static uint64_t bucket_end_ns(unsigned bucket)
{
	uint64_t end_ns = 0;
	for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1)
		if (histogram_bucket(end_ns | bit) <= bucket)
			end_ns |= bit;
	return end_ns;
}

/* Merges the buckets from `first` to `last`. If no duration fits them, from_ns exceeds to_ns. */
static struct bin join_buckets(const struct stats *stats, unsigned first, unsigned last)
{
	const struct histogram *histogram = &stats->histogram;
	uint64_t from_ns = first ? bucket_end_ns(first - 1) + 1 : 0;
	uint64_t to_ns = bucket_end_ns(last);
	struct bin bin = {MAX(from_ns, stats->min_ns), MIN(to_ns, stats->max_ns), 0};
	for (unsigned bucket = first; bucket <= last; bucket++)
		if (bucket - histogram->first < histogram->length)
			bin.count += histogram->counts[bucket - histogram->first];
	return bin;
}

size_t charts_bins(const struct stats *stats, struct bin bins[HISTOGRAM_BUCKETS])
{
	const struct histogram *histogram = &stats->histogram;
	size_t count = 0;
	for (unsigned i = 0; i < histogram->length; i++)
		if (histogram->counts[i])
			bins[count++] =
				join_buckets(stats, histogram->first + i, histogram->first + i);
	return count;
}

/* Splits a histogram into lines of equal width on a log scale. Zero gets a line of its own. */
static size_t find_lines(const struct stats *stats, struct bin lines[HISTOGRAM_LINES + 1])
{
	size_t count = 0;
	struct bin zero = join_buckets(stats, 0, 0);
	if (zero.count)
		lines[count++] = zero;
	if (zero.count == stats->count)
		return count;
	unsigned first = histogram_bucket_of_rank(&stats->histogram, zero.count + 1);
	unsigned last = histogram_bucket_of_rank(&stats->histogram, stats->count);
	unsigned step = (last - first) / HISTOGRAM_LINES + 1;
	for (unsigned bucket = first; bucket <= last; bucket += step) {
		struct bin line = join_buckets(stats, bucket, MIN(bucket + step - 1, last));
		if (line.from_ns <= line.to_ns)
			lines[count++] = line;
	}
	return count;
}

static void draw_bar(struct buffer *out, double cells)
{
	const struct glyphs *glyphs = choose_glyphs();
	/* Rounded up, so that one slow call among a million still shows. */
	for (long eighths = lround(ceil(cells * LEVELS)); eighths > 0; eighths -= LEVELS)
		text_append(out, glyphs->wide[MIN(eighths, LEVELS) - 1]);
}

static void draw_histogram(struct buffer *out, const struct output *output,
			   const struct stats *stats)
{
	struct bin lines[HISTOGRAM_LINES + 1];
	size_t count = find_lines(stats, lines);
	uint64_t most = 1;
	for (size_t i = 0; i < count; i++)
		most = MAX(most, lines[i].count);
	int digits = (int)strlen(units_count(most).text);
	size_t width = chart_width(output, strlen("  1.23ms - 4.56ms   ") + (size_t)digits);

	for (size_t i = 0; i < count; i++) {
		text_append_format(out, "  %6s - %6s  %*s%s", units_duration(lines[i].from_ns).text,
				   units_duration(lines[i].to_ns).text, digits,
				   units_count(lines[i].count).text, lines[i].count ? " " : "");
		draw_bar(out, (double)lines[i].count / (double)most * (double)width);
		text_append(out, "\n");
	}
}

void charts_draw_histograms(struct output *output, const struct groups *groups)
{
	struct buffer out = {0};
	for (size_t i = 0; i < output->rows; i++) {
		draw_title(&out, output, groups, &groups->items[i], 0);
		draw_histogram(&out, output, &groups->items[i].stats);
		text_append(&out, "\n");
	}
	output_drawing(output, &out);
	buffer_release(&out);
}

/* Counts in minutes or hours since the epoch. */
struct time_axis {
	bool minutes;
	uint64_t unit_ns;
	uint64_t first;
	uint64_t length;
	uint64_t per_cell;
	size_t cells;
	/* The data begins well into the first mark, or ends well before the end of the last. */
	bool partial_start;
	bool partial_end;
};

/* The groups that differ only in their time. */
struct series {
	const struct group *const *groups;
	size_t count;
	uint64_t total_ns;
};

static uint64_t unit_of(const struct time_axis *axis, const struct group *group)
{
	const Kprof__Group *message = group->message;
	return (axis->minutes ? message->minute_ns : message->hour_ns) / axis->unit_ns;
}

static struct time_axis find_axis(const struct groups *groups, size_t width)
{
	struct time_axis axis = {.minutes = grouping_has(&groups->grouping, GROUP_MINUTE),
				 .first = UINT64_MAX};
	axis.unit_ns = axis.minutes ? MINUTE_NS : HOUR_NS;
	uint64_t last = 0;
	for (size_t i = 0; i < groups->count; i++) {
		uint64_t unit = unit_of(&axis, &groups->items[i]);
		axis.first = MIN(axis.first, unit);
		last = MAX(last, unit);
	}
	axis.length = last - axis.first + 1;
	axis.per_cell = (axis.length + width - 1) / width;
	axis.cells = (axis.length + axis.per_cell - 1) / axis.per_cell;

	const Kprof__Coverage *coverage = groups->answer.coverage;
	uint64_t slack_ns = (uint64_t)((1 - WHOLE_SHARE) * (double)axis.unit_ns);
	uint64_t last_units = axis.length - (axis.cells - 1) * axis.per_cell;
	axis.partial_start =
		coverage->has_from_ns &&
		coverage->from_ns > axis.first * axis.unit_ns + slack_ns * axis.per_cell;
	axis.partial_end = coverage->has_to_ns &&
			   coverage->to_ns < (last + 1) * axis.unit_ns - slack_ns * last_units;
	return axis;
}

/* A value of NAN is drawn as a space. */
static void draw_sparkline(struct buffer *out, const char *title, const double *values_ns,
			   size_t count)
{
	double low = INFINITY;
	double high = 0;
	for (size_t i = 0; i < count; i++) {
		low = fmin(low, values_ns[i]);
		high = fmax(high, values_ns[i]);
	}
	const struct glyphs *glyphs = choose_glyphs();
	double level_ns = fmax(fmax(high - low, high * SMALLEST_SPAN), 1) / (LEVELS - 1);
	long lowest = (LEVELS - lround((high - low) / level_ns)) / 2;
	text_append_format(out, "  %-5s ", title);
	for (size_t i = 0; i < count; i++) {
		text_append(
			out,
			isnan(values_ns[i])
				? " "
				: glyphs->high[lowest + lround((values_ns[i] - low) / level_ns)]);
	}
	text_append_format(out, "  %s to %s\n",
			   units_duration((uint64_t)fmin(round(low), 0x1p63)).text,
			   units_duration((uint64_t)fmin(round(high), 0x1p63)).text);
}

/*
 * Blanks a partial first or last mark whose total is below that of every whole mark, since it would
 * look like a drop and set the scale. Returns whether it has blanked one.
 */
static bool blank_partial_marks(const struct time_axis *axis, const double *calls,
				double *totals_ns, double *averages_ns)
{
	size_t first = 0;
	size_t last = axis->cells - 1;
	while (first < last && calls[first] == 0)
		first++;
	while (first < last && calls[last] == 0)
		last--;
	/* A series that is shorter than the axis begins or ends somewhere within a mark. */
	size_t whole_first = first + (first > 0 || axis->partial_start);
	size_t whole_end = last + 1 - (last + 1 < axis->cells || axis->partial_end);
	double lowest_ns = NAN;
	double fewest_calls = NAN;
	for (size_t cell = whole_first; cell < whole_end; cell++) {
		lowest_ns = fmin(lowest_ns, totals_ns[cell]);
		fewest_calls = calls[cell] > 0 ? fmin(fewest_calls, calls[cell]) : fewest_calls;
	}
	bool blanked = false;
	for (size_t cell = first; cell <= last; cell++) {
		if ((cell >= whole_first && cell < whole_end) ||
		    !(totals_ns[cell] < lowest_ns * WHOLE_SHARE))
			continue;
		blanked = true;
		totals_ns[cell] = NAN;
		if (calls[cell] < fewest_calls * FEW_CALLS_SHARE)
			averages_ns[cell] = NAN;
	}
	return blanked;
}

/* Returns whether a partial mark was left blank. */
static bool draw_series(struct buffer *out, const struct time_axis *axis,
			const struct series *series)
{
	double totals_ns[WIDEST_CHART] = {0};
	double calls[WIDEST_CHART] = {0};
	double averages_ns[WIDEST_CHART];
	for (size_t i = 0; i < series->count; i++) {
		const struct group *group = series->groups[i];
		size_t cell = (unit_of(axis, group) - axis->first) / axis->per_cell;
		totals_ns[cell] += (double)group->stats.total_ns;
		calls[cell] += (double)group->stats.count;
	}
	for (size_t cell = 0; cell < axis->cells; cell++) {
		/* The last cell may be shorter, which must not look like a drop. */
		uint64_t units = MIN(axis->per_cell, axis->length - cell * axis->per_cell);
		averages_ns[cell] = calls[cell] > 0 ? totals_ns[cell] / calls[cell] : NAN;
		totals_ns[cell] = calls[cell] > 0 ? totals_ns[cell] / (double)units : NAN;
	}
	bool blanked = blank_partial_marks(axis, calls, totals_ns, averages_ns);
	draw_sparkline(out, "total", totals_ns, axis->cells);
	draw_sparkline(out, "avg", averages_ns, axis->cells);
	return blanked;
}

static int compare_apart_from_time(const void *a, const void *b, void *grouping)
{
	return group_rows_compare_keys(grouping, TIME_KEYS, *(const struct group *const *)a,
				       *(const struct group *const *)b);
}

static int compare_series(const void *left, const void *right)
{
	const struct series *a = left;
	const struct series *b = right;
	if (a->total_ns != b->total_ns)
		return a->total_ns > b->total_ns ? -1 : 1;
	return a->groups < b->groups ? -1 : 1;
}

/* Both arrays have room for every group. Gives the number of series, the largest first. */
static size_t find_series(const struct groups *groups, const struct group **sorted,
			  struct series *series)
{
	void *grouping = (void *)&groups->grouping;
	for (size_t i = 0; i < groups->count; i++)
		sorted[i] = &groups->items[i];
	qsort_r(sorted, groups->count, sizeof(*sorted), compare_apart_from_time, grouping);
	size_t count = 0;
	for (size_t i = 0; i < groups->count; i++) {
		if (i == 0 || compare_apart_from_time(&sorted[i - 1], &sorted[i], grouping) != 0)
			series[count++].groups = &sorted[i];
		struct series *last = &series[count - 1];
		last->count++;
		last->total_ns = stats_sum(last->total_ns, sorted[i]->stats.total_ns);
	}
	qsort(series, count, sizeof(*series), compare_series);
	return count;
}

static void remark_on_axis(struct output *output, const struct time_axis *axis, size_t series)
{
	const char *unit = axis->minutes ? "minute" : "hour";
	uint64_t last_ns = (axis->first + axis->length - 1) * axis->unit_ns;
	output_remark(output, "Sparklines: %s to %s, %s to a mark; totals are per %s.",
		      units_local(axis->first * axis->unit_ns, "%F %R", 0).text,
		      units_local(last_ns, "%F %R", 0).text,
		      units_counted(axis->per_cell, unit).text, unit);
	if (series > MAX_SERIES)
		output_remark(output, "Only the %d largest of %s are drawn.", MAX_SERIES,
			      units_count(series).text);
}

void charts_draw_sparklines(struct output *output, const struct groups *groups)
{
	if (groups->count == 0 || !(grouping_has(&groups->grouping, GROUP_MINUTE) ||
				    grouping_has(&groups->grouping, GROUP_HOUR)))
		return;
	struct time_axis axis = find_axis(groups, chart_width(output, SPARKLINE_MARGINS));
	if (axis.cells < 2)
		return;

	const struct group **sorted = calloc(groups->count, sizeof(*sorted));
	struct series *series = calloc(groups->count, sizeof(*series));
	struct buffer out = {.failed = !sorted || !series};
	size_t count = out.failed ? 0 : find_series(groups, sorted, series);
	bool blanked = false;
	for (size_t i = 0; i < count && i < MAX_SERIES; i++) {
		draw_title(&out, output, groups, series[i].groups[0], TIME_KEYS);
		blanked |= draw_series(&out, &axis, &series[i]);
	}
	text_append(&out, "\n");
	output_drawing(output, &out);
	remark_on_axis(output, &axis, count);
	if (blanked)
		output_remark(
			output,
			"A first or last mark that the data covers only in part is left blank.");
	buffer_release(&out);
	free(series);
	free(sorted);
}
