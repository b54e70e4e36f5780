/* The loop of `kprofctl top`: it asks the daemon, draws the answer and handles keys. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/cli/times.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/top/controls.h"
#include "tools/kprofctl/top/screen.h"
#include "tools/kprofctl/top/top.h"
#include "tools/kprofctl/views/no_match.h"

#define USUAL_WINDOW_NS (10 * SECOND_NS)
#define SHORTEST_NS (100 * MILLISECOND_NS)
#define LONGEST_WAIT_MS 1000
#define MOST_ROWS 1000
/* After each request top waits this many times as long as it took, to spare the daemon. */
#define REST_FACTOR 4

enum {
	FLAG_BY,
	FLAG_SORT,
	FLAG_LIMIT,
	FLAG_WINDOW,
	FLAG_INTERVAL
};

static const struct flag flags[] = {
	[FLAG_BY] = {"by", "KEY,...", "the grouping to start with, as in query"},
	[FLAG_SORT] = {"sort", "COLUMN", "total (the default), count, avg, max or p99"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 1,000 while live)"},
	[FLAG_WINDOW] = {"window", "DURATION",
			 "how far to look back (default: 10s, "
			 "but everything with a file, --since or --until)"},
	[FLAG_INTERVAL] = {"interval", "DURATION", "between updates (default: 1s)"},
};

struct top {
	struct controls controls;
	struct session session;
	uint64_t interval_ns;
	/* A limit of 0 selects the default. */
	uint64_t limit;
	/* This is when to ask again, by the steady clock. 0 means at once. */
	uint64_t next_ns;
	/* These hold the last answer, or the error that came instead. */
	struct filter_list filters;
	struct groups groups;
	uint64_t asked_ns;
	struct buffer error;
};

static volatile sig_atomic_t ending_signal;

static void note_signal(int number)
{
	ending_signal = number;
}

/* The terminal must be put back first, which the handlers of a private daemon would not do. */
static void catch_signals(void)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
		struct sigaction old;
		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(numbers[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
	}
}

static int parse_length(const struct invocation *invocation, size_t flag, uint64_t *length_ns)
{
	const char *text = invocation_flag(invocation, flag);
	if (text && (times_parse_duration(text, length_ns) < 0 || *length_ns < SHORTEST_NS))
		return report_usage(
			"--%s: '%s' is not a length of time from 100ms, such as 5s or 2m",
			flags[flag].name, text);
	return STATUS_OK;
}

static bool has_times(const struct filter_list *filters)
{
	return filter_list_value(filters, FILTER_SINCE) || filter_list_value(filters, FILTER_UNTIL);
}

static int plan(const struct invocation *invocation, struct top *top)
{
	struct controls *controls = &top->controls;
	int status = parse_length(invocation, FLAG_WINDOW, &controls->window_ns);
	if (status == STATUS_OK)
		status = parse_length(invocation, FLAG_INTERVAL, &top->interval_ns);
	if (status == STATUS_OK)
		status = invocation_limit(invocation, FLAG_LIMIT, &top->limit);
	const char *sort = invocation_flag(invocation, FLAG_SORT);
	if (status == STATUS_OK && sort)
		status = controls_set_sort(controls, sort);
	for (size_t i = 0; status == STATUS_OK && i < invocation->use_count; i++)
		if (invocation->uses[i].flag == FLAG_BY)
			status = grouping_parse(&controls->grouping, invocation->uses[i].value);
	if (controls->grouping.count == 0)
		grouping_complete(&controls->grouping);
	if (status == STATUS_OK && controls->window_ns && has_times(controls->given))
		return report_usage("top takes either --window or --since and --until, not both");
	return status;
}

static void forget_answer(struct top *top)
{
	groups_release(&top->groups);
	filter_list_release(&top->filters);
	buffer_clear(&top->error);
}

/* Fetches a new answer. An interrupted request leaves the last answer in place. */
static int ask(struct top *top)
{
	struct filter_list filters;
	struct groups groups = {0};
	uint64_t now_ns = clock_wall_ns();
	int status = controls_filters(&top->controls, now_ns, &filters);
	struct question question = controls_question(&top->controls, &filters);
	if (status == STATUS_OK)
		status = groups_fetch(&top->session, &filters, &question.grouping, false, &groups);
	if (status != STATUS_INTERRUPTED)
		forget_answer(top);
	if (status != STATUS_OK) {
		groups_release(&groups);
		filter_list_release(&filters);
		return status;
	}
	top->filters = filters;
	top->groups = groups;
	top->asked_ns = now_ns;
	return STATUS_OK;
}

/* A failure becomes part of the screen, so that top outlives a restart of the daemon. */
static void ask_quietly(struct top *top)
{
	struct buffer notes = {0};
	uint64_t started_ns = clock_steady_ns();
	report_divert(&notes);
	int status = ask(top);
	report_divert(NULL);
	text_append(&top->error, text_finish(&notes));
	buffer_release(&notes);
	uint64_t now_ns = clock_steady_ns();
	if (status != STATUS_INTERRUPTED)
		top->next_ns = now_ns + MAX(top->interval_ns, (now_ns - started_ns) * REST_FACTOR);
}

static void write_empty_answer(const struct top *top, FILE *stream, const char *error)
{
	struct output output;
	output_start_sized(&output, FORMAT_TABLE, stream, screen_width(), field_columns, 1);
	if (*error)
		output_remark(&output, "No answer: %s", error);
	else if (!top->groups.answer.coverage)
		output_remark(&output, "Asking the daemon...");
	else
		output_remark(&output, "Nothing matches.%s",
			      top->controls.window_ns ? " Press w to look further back." : "");
	output_finish_tersely(&output, top->groups.answer.coverage);
	output_release(&output);
}

static void draw(struct top *top)
{
	char *answer = NULL;
	size_t length;
	FILE *stream = open_memstream(&answer, &length);
	if (!stream)
		return;
	struct question question = controls_question(&top->controls, &top->filters);
	question.limit = top->limit ?: MOST_ROWS;
	question.brief = true;
	if (top->groups.count > 0)
		question_show(&question, &top->groups, FORMAT_TABLE, stream, screen_width());
	else
		write_empty_answer(top, stream, text_finish(&top->error));
	fclose(stream);

	struct buffer title = {0};
	struct buffer keys = {0};
	text_append_format(&title, "kprof %s | ",
			   top->groups.answer.coverage ? units_local(top->asked_ns, "%T", 0).text
						       : "--:--:--");
	controls_format_title(&title, &top->controls);
	controls_format_keys(&keys, &top->controls);
	screen_draw(text_finish(&title), answer ? answer : "", top->groups.count > 0,
		    text_finish(&keys));
	buffer_release(&title);
	buffer_release(&keys);
	free(answer);
}

static bool is_waiting_to_ask(const struct top *top)
{
	return top->next_ns == 0 || !top->controls.frozen;
}

static int time_to_wait_ms(const struct top *top)
{
	uint64_t now_ns = clock_steady_ns();
	if (!is_waiting_to_ask(top))
		return LONGEST_WAIT_MS;
	if (top->next_ns <= now_ns)
		return 0;
	return (int)MIN((top->next_ns - now_ns) / MILLISECOND_NS + 1, LONGEST_WAIT_MS);
}

static void watch(struct top *top)
{
	while (!ending_signal) {
		draw(top);
		wchar_t key = 0;
		enum screen_event event = screen_wait(time_to_wait_ms(top), &key);
		enum controls_effect effect =
			event == SCREEN_KEY ? controls_press(&top->controls, key) : EFFECT_REDRAW;
		if (event == SCREEN_GONE || effect == EFFECT_QUIT || ending_signal)
			return;
		if (effect == EFFECT_ASK) {
			forget_answer(top);
			screen_scroll_to_top();
			top->next_ns = 0;
		}
		if (event == SCREEN_NOTHING && is_waiting_to_ask(top) && time_to_wait_ms(top) == 0)
			ask_quietly(top);
	}
}

static int show_live(struct top *top)
{
	catch_signals();
	int status = screen_open();
	if (status != STATUS_OK)
		return status;
	top->session.yields_to_input = true;
	watch(top);
	screen_close();
	return STATUS_OK;
}

static int show_once(struct top *top, enum format format)
{
	int status = ask(top);
	if (status != STATUS_OK)
		return status;
	struct question question = controls_question(&top->controls, &top->filters);
	question.limit = top->limit ?: UINT64_MAX;
	if (top->groups.count == 0)
		no_match_hint(&top->filters, top->groups.answer.coverage);
	return question_show(&question, &top->groups, format, stdout, output_width(stdout));
}

static int run(const struct invocation *invocation)
{
	struct top top = {
		.controls = {.given = &invocation->filters, .sort = FIELD_TOTAL},
		.interval_ns = SECOND_NS,
	};
	int status = plan(invocation, &top);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &top.session);
	if (status != STATUS_OK)
		return status;
	if (!top.controls.window_ns && !top.session.db && !has_times(&invocation->filters))
		top.controls.window_ns = USUAL_WINDOW_NS;

	bool live =
		invocation->format == FORMAT_TABLE && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	status = live ? show_live(&top) : show_once(&top, invocation->format);
	forget_answer(&top);
	buffer_release(&top.error);
	status = session_close(&top.session, status);
	if (ending_signal) {
		signal(ending_signal, SIG_DFL);
		raise(ending_signal);
	}
	return status;
}

const struct command top_command = {
	.name = "top",
	.summary = "a live view of the busiest kernels",
	.description =
		"Keys: s sorts, g groups, w sets the window and k the kind; each steps through\n"
		"its choices, and backwards as a capital. / filters by name, Space freezes, the\n"
		"arrows scroll and q quits. With no terminal, or as JSON or CSV, it answers once.\n",
	.examples = "  kprofctl top\n"
		    "  kprofctl top --job 4812 --by rank --window 1m\n",
	.takes_format = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
