/* Applies key presses to the settings of `top`, and turns the settings into a request. */
#include "tools/kprofctl/top/controls.h"

#include <inttypes.h>
#include <string.h>
#include <wctype.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/report.h"

#define CONTROL(letter) ((letter)&0x1f)
#define DELETE 0x7f

static const enum field sort_fields[] = {FIELD_TOTAL, FIELD_CALLS, FIELD_AVERAGE, FIELD_MAX,
					 FIELD_P99};
static const enum group_key keys[] = {GROUP_KERNEL, GROUP_BASE, GROUP_CLASS, GROUP_SHAPE, GROUP_GPU,
				      GROUP_JOB,    GROUP_RANK, GROUP_PID,   GROUP_USER};
static const uint64_t windows_ns[] = {10 * SECOND_NS, MINUTE_NS, 15 * MINUTE_NS, HOUR_NS, 0};
static const char *const kinds[] = {"kernel", "memcpy", "memset", "range"};

/*
 * Returns the index of the next choice, or of the previous one for a capital letter. `place` equals
 * `count` if the present choice is not in the list; the first choice then follows.
 */
static size_t step(size_t place, size_t count, wchar_t key)
{
	if (place == count)
		return 0;
	return (place + (iswupper((wint_t)key) ? count - 1 : 1)) % count;
}

static void step_sort(struct controls *controls, wchar_t key)
{
	size_t place = 0;
	while (place < ARRAY_LENGTH(sort_fields) && sort_fields[place] != controls->sort)
		place++;
	controls->sort = sort_fields[step(place, ARRAY_LENGTH(sort_fields), key)];
}

int controls_set_sort(struct controls *controls, const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(sort_fields); i++) {
		const struct output_column *column = &field_columns[sort_fields[i]];
		controls->sort = sort_fields[i];
		if (strcasecmp(name, column->heading) == 0 || strcasecmp(name, column->key) == 0)
			return STATUS_OK;
	}
	return report_usage("--sort: top takes total, count, avg, max or p99, not '%s'", name);
}

static void step_grouping(struct controls *controls, wchar_t key)
{
	struct grouping *grouping = &controls->grouping;
	size_t place = 0;
	while (place < ARRAY_LENGTH(keys) &&
	       (grouping->count > 1 || keys[place] != grouping->keys[0]))
		place++;
	*grouping = (struct grouping){{keys[step(place, ARRAY_LENGTH(keys), key)]}, 1};
}

static void step_window(struct controls *controls, wchar_t key)
{
	size_t place = 0;
	while (place < ARRAY_LENGTH(windows_ns) && windows_ns[place] != controls->window_ns)
		place++;
	controls->window_ns = windows_ns[step(place, ARRAY_LENGTH(windows_ns), key)];
}

static const char *kind_of(const struct controls *controls)
{
	if (controls->kind)
		return controls->kind;
	const char *given = filter_list_value(controls->given, FILTER_KIND);
	return given ? given : kinds[0];
}

static void step_kind(struct controls *controls, wchar_t key)
{
	size_t place = 0;
	while (place < ARRAY_LENGTH(kinds) && strcmp(kinds[place], kind_of(controls)) != 0)
		place++;
	controls->kind = kinds[step(place, ARRAY_LENGTH(kinds), key)];
}

static enum controls_effect type(struct controls *controls, wchar_t key)
{
	size_t length = wcslen(controls->draft);
	if (key == '\n' || key == '\r') {
		wmemcpy(controls->pattern, controls->draft, length + 1);
		controls->typing = false;
		return EFFECT_ASK;
	}
	if (key == CONTROLS_ESCAPE) {
		controls->typing = false;
	} else if (key == CONTROL('U')) {
		controls->draft[0] = L'\0';
	} else if (key == '\b' || key == DELETE) {
		controls->draft[length ? length - 1 : 0] = L'\0';
	} else if (iswprint((wint_t)key) && length < CONTROLS_PATTERN_CHARACTERS) {
		controls->draft[length] = key;
		controls->draft[length + 1] = L'\0';
	}
	return EFFECT_REDRAW;
}

enum controls_effect controls_press(struct controls *controls, wchar_t key)
{
	if (controls->typing)
		return type(controls, key);
	switch (towlower((wint_t)key)) {
	case 'q':
		return EFFECT_QUIT;
	case 's':
		step_sort(controls, key);
		return EFFECT_REDRAW;
	case 'g':
		step_grouping(controls, key);
		return EFFECT_ASK;
	case 'w':
		step_window(controls, key);
		return EFFECT_ASK;
	case 'k':
		step_kind(controls, key);
		return EFFECT_ASK;
	case '/':
		controls->typing = true;
		controls->draft[0] = L'\0';
		return EFFECT_REDRAW;
	case ' ':
		controls->frozen = !controls->frozen;
		return controls->frozen ? EFFECT_REDRAW : EFFECT_ASK;
	default:
		return EFFECT_REDRAW;
	}
}

int controls_filters(const struct controls *controls, uint64_t now_ns, struct filter_list *filters)
{
	unsigned replaced =
		(controls->kind ? FILTER_BIT(FILTER_KIND) : 0) |
		(controls->pattern[0] ? FILTER_BIT(FILTER_KERNEL) : 0) |
		(controls->window_ns ? FILTER_BIT(FILTER_SINCE) | FILTER_BIT(FILTER_UNTIL) : 0);
	*filters = (struct filter_list){0};
	int status = filter_list_copy(filters, controls->given, replaced);
	if (status == STATUS_OK && controls->kind)
		status = filter_list_add(filters, FILTER_KIND, controls->kind, now_ns);

	char text[CONTROLS_PATTERN_CHARACTERS * MB_LEN_MAX + 1];
	snprintf(text, sizeof(text), "%ls", controls->pattern);
	if (status == STATUS_OK && controls->pattern[0])
		status = filter_list_add(filters, FILTER_KERNEL, text, now_ns);
	snprintf(text, sizeof(text), "%" PRIu64 "ms", controls->window_ns / MILLISECOND_NS);
	if (status == STATUS_OK && controls->window_ns)
		status = filter_list_add(filters, FILTER_SINCE, text, now_ns);
	return status;
}

struct question controls_question(const struct controls *controls,
				  const struct filter_list *filters)
{
	struct question question = question_of(filters, controls->grouping);
	bool by_self = question.of_ranges && controls->sort == FIELD_TOTAL;
	question.sort.field = by_self ? FIELD_SELF : controls->sort;
	return question;
}

static void format_window(struct buffer *out, const struct controls *controls)
{
	uint64_t window_ns = controls->window_ns;
	if (window_ns && window_ns % HOUR_NS == 0)
		text_append_format(out, "last %" PRIu64 "h", window_ns / HOUR_NS);
	else if (window_ns && window_ns % MINUTE_NS == 0)
		text_append_format(out, "last %" PRIu64 "m", window_ns / MINUTE_NS);
	else if (window_ns)
		text_append_format(out, "last %gs", (double)window_ns / (double)SECOND_NS);
	else if (filter_list_value(controls->given, FILTER_SINCE) ||
		 filter_list_value(controls->given, FILTER_UNTIL))
		text_append(out, "the given times");
	else
		text_append(out, "all time");
}

void controls_format_title(struct buffer *out, const struct controls *controls)
{
	text_append(out, controls->frozen ? "FROZEN | " : "");
	format_window(out, controls);
	text_append(out, " | by ");
	for (size_t i = 0; i < controls->grouping.count; i++)
		text_append_format(out, "%s%s", i ? "," : "",
				   group_key_definitions[controls->grouping.keys[i]].name);
	bool by_self = strcmp(kind_of(controls), "range") == 0 && controls->sort == FIELD_TOTAL;
	text_append_format(out, " | sort %s",
			   field_columns[by_self ? FIELD_SELF : controls->sort].heading);
	if (controls->kind)
		text_append_format(out, " | kind=%s", controls->kind);
	if (controls->pattern[0])
		text_append_format(out, " | kernel=%ls", controls->pattern);
	for (size_t i = 0; i < controls->given->count; i++) {
		const Kprof__Filter *filter = controls->given->items[i];
		int key = filter_find(filter->key);
		if (key != FILTER_SINCE && key != FILTER_UNTIL &&
		    !(key == FILTER_KIND && controls->kind) &&
		    !(key == FILTER_KERNEL && controls->pattern[0]))
			text_append_format(out, " | %s=%s", filter->key, filter->value);
	}
}

void controls_format_keys(struct buffer *out, const struct controls *controls)
{
	if (controls->typing)
		text_append_format(out, "Name (Enter alone ends the filter, Esc cancels): %ls_",
				   controls->draft);
	else
		text_append(out, "q quit  s sort  g group  / filter  w window  k kind  "
				 "Space freeze  Up Down");
}
