/* Says how the step, the kernels and the copies changed, and then what would mislead about that. */
#include "tools/kprofctl/analysis/diff/verdict.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/diff/gpu_models.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/units.h"

/* A term under this share of the largest one is left out of a headline. */
#define MIN_TERM_SHARE 0.05
/* Copies get a line if either side's take this share of the time of the base's kernels. */
#define MIN_COPY_SHARE 0.01
/* A step is an outlier if it is this many times as long as every other one. */
#define LONG_STEP_FACTOR 2
/* Steps do other work if the number of their kernels differs by more than this factor. */
#define OTHER_WORK_FACTOR 1.1
#define NAME_WIDTH 36

__attribute__((format(printf, 3, 4))) static void say(struct verdict *verdict, const char *code,
						      const char *format, ...)
{
	assert(verdict->count < VERDICT_MAX_SENTENCES);
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&verdict->sentences[verdict->count], format, arguments) < 0)
		verdict->failed = true;
	else
		verdict->codes[verdict->count++] = code;
	va_end(arguments);
}

/* Says the text and releases it. */
static void say_text(struct verdict *verdict, const char *code, struct buffer *text)
{
	say(verdict, code, "%s", text_finish(text));
	verdict->failed |= text->failed;
	buffer_release(text);
}

/* Appends "Step 136ms -> 176ms (+29%)". */
static void append_headline(struct buffer *text, const char *what, double base_ns, double change_ns)
{
	double new_ns = fmin(fmax(base_ns + change_ns, 0), (double)INT64_MAX);
	text_append_format(text, "%s %s -> %s", what,
			   units_duration((uint64_t)fmin(base_ns, (double)INT64_MAX)).text,
			   units_duration((uint64_t)round(new_ns)).text);
	double percent = 100 * change_ns / base_ns;
	if (isfinite(percent) && fabs(percent) >= 20)
		text_append_format(text, " (%+.0f%%)", percent);
	else if (isfinite(percent))
		text_append_format(text, " (%s)", units_percent_change(percent).text);
}

/* One part of a change. */
struct term {
	const char *name;
	double ns;
	const char *cause;
	bool always_shown;
};

/* Appends ": idle +40ms (input), kernels -600us", with the largest term first. */
static void append_terms(struct buffer *text, struct term *terms, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		for (size_t j = i; j > 0 && fabs(terms[j].ns) > fabs(terms[j - 1].ns); j--) {
			struct term larger = terms[j];
			terms[j] = terms[j - 1];
			terms[j - 1] = larger;
		}
	}
	for (size_t i = 0; i < count && fabs(terms[0].ns) >= 0.5; i++) {
		bool matters = fabs(terms[i].ns) >= MIN_TERM_SHARE * fabs(terms[0].ns);
		if (!matters && !terms[i].always_shown)
			continue;
		text_append_format(text, "%s %s %s", i ? "," : ":", terms[i].name,
				   units_change(terms[i].ns).text);
		if (terms[i].cause)
			text_append_format(text, " (%s)", terms[i].cause);
	}
}

static void say_step(const struct diff_result *result, struct verdict *verdict)
{
	double base_ns = (double)result->steps[SIDE_BASE].duration_ns;
	struct buffer text = {0};
	append_headline(&text, "Step", base_ns,
			(double)result->steps[SIDE_NEW].duration_ns - base_ns);
	struct term terms[] = {
		{"kernels", diff_result_step_change_ns(result, STEP_COMPUTE), NULL, true},
		{"communication", diff_result_step_change_ns(result, STEP_EXPOSED_COMMUNICATION),
		 NULL, false},
		{"copies", diff_result_step_change_ns(result, STEP_EXPOSED_COPY), NULL, false},
		{"idle", diff_result_step_change_ns(result, STEP_IDLE),
		 diff_result_idle_cause(result), false},
	};
	append_terms(&text, terms, ARRAY_LENGTH(terms));
	say_text(verdict, "step", &text);
}

static const char *run_name(enum side side)
{
	return side == SIDE_BASE ? "the base" : "the new run";
}

static void say_what_steps_hide(const struct diff_result *result, struct verdict *verdict)
{
	const struct stats *steps = result->sides->steps;
	double threshold_percent = result->comparison.threshold_percent;
	enum side slower = result->step_change_percent > 0 ? SIDE_NEW : SIDE_BASE;
	double means_ns[SIDE_COUNT] = {(double)result->steps[SIDE_BASE].duration_ns,
				       (double)result->steps[SIDE_NEW].duration_ns};
	double excess_ns = causes_outlier_ns(&steps[slower], &steps[!slower], LONG_STEP_FACTOR) /
			   (double)steps[slower].count;
	if (fabs(result->step_change_percent) > threshold_percent &&
	    2 * excess_ns >= fabs(means_ns[SIDE_NEW] - means_ns[SIDE_BASE])) {
		means_ns[slower] -= excess_ns;
		say(verdict, "long_step", "Outlier: one step of %s took %s; the others take %s.",
		    run_name(slower), units_duration(steps[slower].max_ns).text,
		    units_duration((uint64_t)means_ns[slower]).text);
	}
	uint64_t base = result->steps[SIDE_BASE].parts[STEP_KERNELS];
	uint64_t new = result->steps[SIDE_NEW].parts[STEP_KERNELS];
	if ((double)new > OTHER_WORK_FACTOR *(double)base ||
	    (double)base > OTHER_WORK_FACTOR *(double)new)
		say(verdict, "step_work",
		    "A step does other work: %s in the base, %s in the new run.",
		    units_counted(base, "kernel").text, units_count(new).text);
}

/* With most of the time in kernels that only one side has, the shared ones say little. */
static bool is_mostly_unshared(const struct comparison *comparison)
{
	return !(comparison_unshared_share(comparison, SIDE_BASE) <= 0.5 &&
		 comparison_unshared_share(comparison, SIDE_NEW) <= 0.5);
}

static void say_total(const struct diff_result *result, struct verdict *verdict)
{
	const struct comparison *comparison = diff_result_shown(result);
	const char *what = diff_sides_have_kind(result->sides, "kernel") ? "Kernel time" : "Time";
	struct buffer text = {0};
	append_headline(&text, result->has_self ? "Self time" : what,
			comparison->total_ns[SIDE_BASE], comparison->change_ns);
	double mix_ns = result->causes.mix_matters ? result->causes.from_mix_ns : 0;
	struct term terms[] = {
		{.name = "speed", .ns = comparison->from_speed_ns - mix_ns},
		{.name = "mix", .ns = mix_ns},
		{.name = "calls", .ns = comparison->from_calls_ns},
		{.name = "new", .ns = comparison->from_new_ns},
		{.name = "gone", .ns = comparison->from_gone_ns},
	};
	/* Where kernels only took each other's place, the terms are large and cancel out. */
	if (!is_mostly_unshared(comparison) && !result->causes.swapped_class)
		append_terms(&text, terms, ARRAY_LENGTH(terms));
	say_text(verdict, "total", &text);
}

static void say_copies(const struct diff_result *result, struct verdict *verdict)
{
	double base_ns = (double)result->sides->copies[SIDE_BASE].total_ns;
	if (isnan(result->copy_change_ns) ||
	    base_ns + fmax(result->copy_change_ns, 0) <=
		    MIN_COPY_SHARE * result->comparison.total_ns[SIDE_BASE])
		return;
	struct buffer text = {0};
	append_headline(&text, "Copies", base_ns, result->copy_change_ns);
	say_text(verdict, "copies", &text);
}

static void say_outlier(const struct causes *causes, struct verdict *verdict)
{
	enum side side = causes->from_outlier_ns > 0 ? SIDE_NEW : SIDE_BASE;
	const struct half *half = &causes->outlier->pair->halves[side];
	struct buffer name = {0};
	escape_truncate(&name, half->kernel->short_name, NAME_WIDTH);
	say(verdict, "outlier", "Outlier: %s is from one call in %s, of %s, which took %s.",
	    units_change(causes->from_outlier_ns).text, run_name(side), text_finish(&name),
	    units_duration(half->stats.max_ns).text);
	verdict->failed |= name.failed;
	buffer_release(&name);
}

static void say_mix(const struct diff_result *result, struct verdict *verdict)
{
	const struct causes *causes = &result->causes;
	if (isnan(causes->like_slowdown_percent))
		say(verdict, "other_shapes",
		    "Other shapes: the new run lacks the launch shapes of %.0f%% of the base's time, "
		    "so a change of speed cannot be told from one of size; see --by shape.",
		    100 * (1 - causes->like_share));
	else
		say(verdict, "mix",
		    "The mix of shapes changed: the average call takes %s, but calls of like shape "
		    "and size take %s.",
		    units_percent_change(result->comparison.slowdown_percent).text,
		    units_percent_change(causes->like_slowdown_percent).text);
}

static void say_causes(const struct diff_result *result, struct verdict *verdict)
{
	const struct causes *causes = &result->causes;
	const struct comparison *comparison = &result->comparison;
	if (causes->outlier)
		say_outlier(causes, verdict);
	if (causes->trials)
		say(verdict, "autotuning",
		    "Autotuning, it seems: %s is from %s or variants that only %s tries.",
		    units_change(causes->from_trials_ns).text,
		    units_counted(causes->trials, "kernel").text, run_name(causes->trial_side));
	else if (causes->swapped_class)
		say(verdict, "other_algorithms",
		    "Other %s kernels were chosen, as by autotuning: %s in, %s out.",
		    causes->swapped_class, units_change(causes->swapped_in_ns).text,
		    units_change(causes->swapped_out_ns).text);
	else if (is_mostly_unshared(comparison))
		return;
	else if (causes->mix_matters)
		say_mix(result, verdict);
	else if (!result->sides->has_shapes && diff_sides_have_kind(result->sides, "kernel") &&
		 fabs(comparison->slowdown_percent) > comparison->threshold_percent)
		say(verdict, "no_shapes",
		    "Launch shapes were not compared, so other sizes may pass for speed.");
}

static void say_unshared(const struct diff_result *result, struct verdict *verdict)
{
	const struct comparison *comparison = &result->comparison;
	if (result->has_self || result->by != GROUP_KERNEL ||
	    !comparison_is_much_unshared(comparison))
		return;
	if (result->causes.trials || result->causes.swapped_class)
		return;
	say(verdict, "unshared",
	    "Kernels that the other side lacks are %.0f%% of the base's time and %.0f%% of the "
	    "new run's; --by class or --by range compares them.",
	    100 * comparison_unshared_share(comparison, SIDE_BASE),
	    100 * comparison_unshared_share(comparison, SIDE_NEW));
}

int verdict_make(const struct diff_result *result, struct verdict *verdict)
{
	*verdict = (struct verdict){0};
	const struct groups *kernels = result->sides->kernels;
	if (kernels[SIDE_BASE].count == 0 || kernels[SIDE_NEW].count == 0)
		return 0;
	bool has_steps = isfinite(result->step_change_percent);
	if (has_steps)
		say_step(result, verdict);
	say_total(result, verdict);
	say_copies(result, verdict);
	if (has_steps)
		say_what_steps_hide(result, verdict);
	for (int side = 0; side < SIDE_COUNT; side++)
		if (!result->steps[side].count && result->steps[!side].count)
			say(verdict, "no_steps", "Steps are not compared, since %s has none.",
			    run_name(side));

	struct buffer models = {0};
	if (gpu_models_differ(result->sides, &models))
		say_text(verdict, "gpu_models_differ", &models);
	verdict->failed |= models.failed;
	buffer_release(&models);
	say_causes(result, verdict);
	say_unshared(result, verdict);
	return verdict->failed ? -ENOMEM : 0;
}

void verdict_release(struct verdict *verdict)
{
	for (size_t i = 0; i < verdict->count; i++)
		free(verdict->sentences[i]);
	*verdict = (struct verdict){0};
}
