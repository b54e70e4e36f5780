/* Finds a job's peers, reads shapes where kernels look slow, and fetches the series of its steps.
 */
#include "tools/kprofctl/analysis/stragglers/measures/job_window.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tools/kprofctl/output/report.h"

/* Ranks are compared by steps if most have this many, which hold this share of their compute. */
#define LEAST_STEPS 3
#define LEAST_SHARE_IN_STEPS 0.25
/* A series has at most this many rows, unless it is by the hour, and this share of the steps. */
#define SERIES_ROWS 50000
#define SERIES_SHARE 0.9
/* The latest steps are this many single ones, or in the fleet those of this time. */
#define LATEST_STEPS 500
#define LATEST_NS (30 * MINUTE_NS)

static void take_steps(struct job_window *window)
{
	const struct members *members = &window->members;
	struct group_slice steps = groups_of_job(&window->data->steps, window->job);
	for (size_t i = 0; i < steps.count; i++) {
		ptrdiff_t rank = members_find(members, steps.items[i].message);
		struct mean_step mean = steps_mean(&steps.items[i].stats);
		if (rank < 0)
			continue;
		step_time_add(&window->steps[rank], &mean);
		window->step_spread_ns = fmax(window->step_spread_ns,
					      (double)stats_stddev_ns(&steps.items[i].stats));
	}
	size_t stepping = 0;
	double in_steps_ns = 0, compute_ns = 0;
	for (size_t i = 0; i < members->count; i++) {
		stepping += window->steps[i].steps >= LEAST_STEPS;
		in_steps_ns += window->steps[i].work_ns;
	}
	for (size_t i = 0; i < members->samples.count; i++)
		if (!members->samples.items[i].waits)
			compute_ns += members->samples.items[i].total_ns;
	window->by_steps = stepping > 1 && 2 * stepping > members->count &&
			   in_steps_ns >= LEAST_SHARE_IN_STEPS * compute_ns;
}

int job_window_list(struct job_window *window)
{
	struct kernel_slice kernels = kernel_sums_of_job(&window->data->kernels, window->job);
	int rc = members_list(kernels, false, &window->members);
	size_t room = window->members.count + 1;
	window->by_name = calloc(room, sizeof(*window->by_name));
	window->by_shape = calloc(room, sizeof(*window->by_shape));
	window->steps = calloc(room, sizeof(*window->steps));
	window->paces = calloc(room, sizeof(*window->paces));
	window->missing = calloc(room, sizeof(*window->missing));
	window->verdicts = calloc(room, sizeof(*window->verdicts));
	window->values = calloc(room, sizeof(*window->values));
	if (rc < 0 || !window->by_name || !window->by_shape || !window->steps || !window->paces ||
	    !window->missing || !window->verdicts || !window->values)
		return -ENOMEM;
	for (size_t i = 0; i < window->members.count; i++) {
		window->verdicts[i] = VERDICT_NONE;
		window->holds_parts |= peers_holds_a_part(&window->members.items[i]);
	}
	take_steps(window);
	return 0;
}

/* Reads the shapes once, when the first rank turns out to have slower kernels. */
static int compare_kernels(struct job_window *window)
{
	const struct members *members = &window->members;
	double threshold = window->inquiry->threshold;
	if (!(window->has_ratios_of_all && window->sets.count == 1) &&
	    kernel_ratios_find(members, &members->samples, threshold, window->by_name) < 0)
		return report_no_memory();
	bool any_slower = false;
	for (size_t i = 0; i < members->count; i++)
		any_slower |= spent_ratio(window->by_name[i].compute) > 1 + threshold;
	int status = STATUS_OK;
	if (any_slower && !window->shapes.answer.coverage)
		status = inquiry_fetch_shapes(
			window->inquiry, window->job, window->span,
			kernel_sums_of_job(&window->data->kernels, window->job), &window->shapes);
	struct samples shapes = {0};
	if (status == STATUS_OK && window->shapes.count &&
	    (members_take_samples(members, kernel_sums_all(&window->shapes), &shapes) ||
	     kernel_ratios_find(members, &shapes, threshold, window->by_shape)))
		status = report_no_memory();
	free(shapes.items);
	return status;
}

bool job_window_has_slow_gpu(const struct job_window *window, size_t rank)
{
	const struct member *member = &window->members.items[rank];
	/* One other rank may well be another stage, and several that agree are not. */
	bool work_may_differ = window->holds_parts &&
			       (member->unlike || window->sets.items[member->peer_set].count < 3);
	return peers_prove_slow_gpu(&window->by_name[rank], &window->by_shape[rank],
				    work_may_differ, window->inquiry->threshold);
}

static int find_peers(struct job_window *window, size_t *everyone, struct workload *loads)
{
	struct members *members = &window->members;
	double threshold = window->inquiry->threshold;
	for (size_t i = 0; i < members->count; i++)
		everyone[i] = i;
	if (peers_by_calls(members, everyone, members->count, true, &window->sets) < 0)
		return report_no_memory();
	int status = compare_kernels(window);
	if (status != STATUS_OK)
		return status;
	for (size_t i = 0; i < members->count; i++) {
		loads[i] = peers_workload(&window->by_name[i], &window->by_shape[i],
					  window->holds_parts, threshold);
		if (window->by_steps)
			loads[i].work_ns = window->steps[i].work_ns / window->steps[i].steps;
	}
	size_t sets_before = window->sets.count;
	if (peers_split_stages(members, loads, threshold, &window->sets) < 0)
		return report_no_memory();
	return window->sets.count > sets_before ? compare_kernels(window) : STATUS_OK;
}

int job_window_fetch_series(const struct job_window *window, struct time_span span,
			    enum step_rows_unit unit, struct pace_series *series)
{
	*series = (struct pace_series){0};
	struct filter_list filters = {0};
	int status = select_job_span(&window->inquiry->filters, window->job, span, &filters);
	if (status == STATUS_OK)
		status = step_series_fetch(window->inquiry->session, &filters, &window->members,
					   unit, &series->steps);
	if (status == STATUS_OK && pace_series_fill(series, &window->sets) < 0)
		status = report_no_memory();
	filter_list_release(&filters);
	return status;
}

struct step_time job_window_total(const struct job_window *window)
{
	struct step_time total = {0};
	for (size_t i = 0; i < window->members.count; i++) {
		total.steps += window->times[i].steps;
		total.work_ns += window->times[i].work_ns;
		total.idle_ns += window->times[i].idle_ns;
		total.wait_ns += window->times[i].wait_ns;
	}
	return total;
}

static double steps_in(const struct step_series *series)
{
	double steps = 0;
	for (size_t i = 0; i < series->count * series->ranks; i++)
		steps += series->times[i].steps;
	return steps;
}

static bool fits_by_minute(const struct step_time *total)
{
	return step_time_total_ns(total) / MINUTE_NS <= SERIES_ROWS;
}

/* Tries each unit from the finest, since single steps and minutes may have expired. */
static int fetch_whole_series(struct job_window *window)
{
	struct step_time total = job_window_total(window);
	const struct {
		enum step_rows_unit unit;
		bool fits;
	} choices[] = {
		{STEP_ROWS_OF_STEPS,
		 !window->inquiry->session->fleet && total.steps <= SERIES_ROWS},
		{STEP_ROWS_OF_MINUTES, fits_by_minute(&total)},
		{STEP_ROWS_OF_HOURS, true},
	};
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < ARRAY_LENGTH(choices); i++) {
		if (!choices[i].fits ||
		    steps_in(&window->series.steps) >= SERIES_SHARE * total.steps)
			continue;
		pace_series_release(&window->series);
		status = job_window_fetch_series(window, window->span, choices[i].unit,
						 &window->series);
	}
	return status;
}

int job_window_fetch_latest(const struct job_window *window, struct pace_series *series)
{
	*series = (struct pace_series){0};
	bool fleet = window->inquiry->session->fleet;
	enum step_rows_unit unit = fleet ? STEP_ROWS_OF_MINUTES : STEP_ROWS_OF_STEPS;
	if (window->series.steps.unit == unit)
		return STATUS_OK;
	uint64_t end_ns = inquiry_job_end_ns(window->inquiry, window->job);
	const Kprof__Coverage *coverage = window->data->steps.answer.coverage;
	end_ns = MIN(end_ns, coverage->to_ns);
	struct step_time total = job_window_total(window);
	double steps = fmin(LATEST_STEPS, (double)SERIES_ROWS / (double)window->members.count);
	double length_ns = fleet ? LATEST_NS : steps * step_time_total_ns(&total) / total.steps;
	if (length_ns >= (double)end_ns)
		return STATUS_OK;
	struct time_span span = {end_ns - (uint64_t)length_ns, end_ns};
	return job_window_fetch_series(window, span, unit, series);
}

void job_window_ask_ahead(const struct inquiry *inquiry)
{
	const struct groups *steps = &inquiry->data.steps;
	if (steps->count < 2)
		return;
	struct job job = job_of_group(steps->items->message);
	if (groups_of_job(steps, job).count < steps->count)
		return;
	struct step_time total = {0};
	for (size_t i = 0; i < steps->count; i++) {
		struct mean_step mean = steps_mean(&steps->items[i].stats);
		step_time_add(&total, &mean);
	}
	struct session session = session_ahead(inquiry->session);
	struct inquiry ahead = *inquiry;
	ahead.session = &session;
	struct job_window window = {&ahead, &inquiry->data, job, .members.count = 1,
				    .times = &total};
	enum step_rows_unit unit =
		fits_by_minute(&total) ? STEP_ROWS_OF_MINUTES : STEP_ROWS_OF_HOURS;
	job_window_fetch_series(&window, window.span, unit, &window.series);
	struct pace_series latest;
	job_window_fetch_latest(&window, &latest);
}

int job_window_compare(struct job_window *window, const struct step_time *totals)
{
	size_t count = window->members.count;
	window->times = window->by_steps ? window->steps : totals;
	size_t *everyone = calloc(count + 1, sizeof(*everyone));
	struct workload *loads = calloc(count + 1, sizeof(*loads));
	int status = everyone && loads ? find_peers(window, everyone, loads) : report_no_memory();
	free(everyone);
	free(loads);
	if (status != STATUS_OK)
		return status;
	paces_find(&window->sets, window->times, window->values, window->paces);
	missing_data_find(window->inquiry, window->data, &window->members, window->times,
			  window->by_steps, window->missing);
	return window->by_steps ? fetch_whole_series(window) : STATUS_OK;
}

void job_window_release(struct job_window *window)
{
	members_release(&window->members);
	peer_sets_release(&window->sets);
	kernel_sums_release(&window->shapes);
	pace_series_release(&window->series);
	free(window->by_name);
	free(window->by_shape);
	free(window->steps);
	free(window->paces);
	free(window->missing);
	free(window->verdicts);
	free(window->values);
}
