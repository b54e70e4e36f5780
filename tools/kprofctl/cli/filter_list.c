/* Parses and checks filters, and keeps them in the form that a request needs. */
#include "tools/kprofctl/cli/filter_list.h"

#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/suggest.h"
#include "proto/util/text.h"
#include "tools/kprofctl/cli/times.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

static int parse_time(const char *name, const char *text, uint64_t now_ns, uint64_t *instant_ns)
{
	int rc = times_parse_instant(text, now_ns, instant_ns);
	struct times_spelling likely;
	bool misspelt = times_guess_spelling(text, now_ns, &likely);
	if (rc == 0 && misspelt)
		report_note(
			"warning: --%s %s is read as Unix seconds, which is %s; did you mean %s?",
			name, text, units_local(*instant_ns, "%F %T", 0).text, likely.text);
	if (rc == -ERANGE && misspelt)
		return report_usage("--%s: %s is too large to be Unix seconds; did you mean %s?",
				    name, text, likely.text);
	if (rc == -ERANGE)
		return report_usage("--%s: %s is too large to be Unix seconds", name, text);
	if (rc < 0)
		return report_usage(
			"--%s: '%s' is not a time; write 15m, 2h, 7d, 03:12, 2026-03-01, "
			"'2026-03-01 03:12:00', RFC 3339 or Unix seconds",
			name, text);
	return STATUS_OK;
}

static int parse_user(const char *name, const char *text, uint64_t *uid)
{
	if (text_parse_unsigned(text, UINT32_MAX, uid) == 0)
		return STATUS_OK;
	const struct passwd *user = getpwnam(text);
	if (!user)
		return report_usage("--%s: there is no user '%s' here; a uid also works", name,
				    text);
	*uid = user->pw_uid;
	return STATUS_OK;
}

static int parse_numeric(const struct filter_definition *filter, const char *text, uint64_t now_ns,
			 uint64_t *number)
{
	if (filter->type == FILTER_TYPE_TIME)
		return parse_time(filter->name, text, now_ns, number);
	if (filter->type == FILTER_TYPE_USER)
		return parse_user(filter->name, text, number);
	if (text_parse_unsigned(text, UINT32_MAX, number) < 0)
		return report_usage("--%s: '%s' is not a number from 0 to %" PRIu32, filter->name,
				    text, UINT32_MAX);
	return STATUS_OK;
}

static int append(struct filter_list *list, const char *key, const char *value)
{
	if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0)
		return report_no_memory();
	Kprof__Filter *filter = malloc(sizeof(*filter));
	if (!filter)
		return report_no_memory();
	kprof__filter__init(filter);
	filter->key = (char *)key;
	/* Stored text went through the same function, so stray bytes match. */
	filter->value = text_from_bytes(value, strlen(value));
	if (!filter->value) {
		free(filter);
		return report_no_memory();
	}
	list->items[list->count++] = filter;
	return STATUS_OK;
}

int filter_list_add(struct filter_list *list, enum filter_key key, const char *text,
		    uint64_t now_ns)
{
	const struct filter_definition *filter = &filter_definitions[key];
	/* Most likely an unset shell variable, which must not select everything. */
	if (!*text)
		return report_usage("--%s needs a value that is not empty", filter->name);
	if (filter->type == FILTER_TYPE_LABEL && (text[0] == '=' || !strchr(text, '=')))
		return report_usage("--%s: '%s' is not KEY=VALUE", filter->name, text);
	if (filter->type == FILTER_TYPE_TEXT || filter->type == FILTER_TYPE_LABEL)
		return append(list, filter->name, text);

	uint64_t number;
	int status = parse_numeric(filter, text, now_ns, &number);
	if (status != STATUS_OK)
		return status;
	list->ends_now |= key == FILTER_SINCE && times_is_relative(text);
	char digits[24];
	snprintf(digits, sizeof(digits), "%" PRIu64, number);
	return append(list, filter->name, digits);
}

static char *find_item_end(char *item)
{
	char *comma = strchrnul(item, ',');
	for (; *comma; comma = strchrnul(comma + 1, ',')) {
		const char *key = comma + 1 + strspn(comma + 1, " ");
		if (!*key || key[strspn(key, "abcdefghijklmnopqrstuvwxyz-")] == '=')
			break;
	}
	return comma;
}

static int add_item(struct filter_list *list, const char *flag, char *item, uint64_t now_ns)
{
	char *value = strchr(item, '=');
	if (!value)
		return report_usage("--%s: '%s' is not a filter such as job=4812 or since=2d", flag,
				    item);
	*value++ = '\0';
	int key = filter_find(item);
	if (key >= 0)
		return filter_list_add(list, key, value, now_ns);
	struct suggestion suggestion = {.typed = item};
	for (key = 0; key < FILTER_KEY_COUNT; key++)
		suggestion_consider(&suggestion, filter_definitions[key].name);
	return report_usage("--%s: there is no filter '%s'%s", flag, item,
			    suggestion.best ? suggestion_text(&suggestion, "")
					    : "; a label is written label=KEY=VALUE");
}

int filter_list_parse(struct filter_list *list, const char *flag, const char *text, uint64_t now_ns)
{
	char *copy = strdup(text);
	if (!copy)
		return report_no_memory();
	int status = STATUS_OK;
	for (char *item = copy; item && status == STATUS_OK;) {
		char *end = find_item_end(item);
		char *next = *end ? end + 1 : NULL;
		*end = '\0';
		status = add_item(list, flag, item + strspn(item, " "), now_ns);
		item = next;
	}
	free(copy);
	return status;
}

int filter_list_copy(struct filter_list *list, const struct filter_list *from, unsigned left_out)
{
	list->ends_now |= from->ends_now && !(left_out & FILTER_BIT(FILTER_SINCE));
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < from->count; i++) {
		int key = filter_find(from->items[i]->key);
		if (key >= 0 && !(left_out & FILTER_BIT(key)))
			status = append(list, from->items[i]->key, from->items[i]->value);
	}
	return status;
}

int filter_list_add_job(struct filter_list *list, struct job job)
{
	struct filter_list narrowed = {0};
	int status = filter_list_copy(&narrowed, list,
				      FILTER_BIT(FILTER_EXACT_JOB) | FILTER_BIT(FILTER_NAMESPACE));
	if (status == STATUS_OK)
		status = filter_list_add(&narrowed, FILTER_EXACT_JOB, job.name, 0);
	if (status == STATUS_OK)
		status = filter_list_add(&narrowed, FILTER_NAMESPACE,
					 job.namespace ?: JOB_NO_NAMESPACE, 0);
	filter_list_release(list);
	*list = narrowed;
	return status;
}

int filter_list_copy_sources(struct filter_list *list, const struct filter_list *from)
{
	unsigned of_records = 0;
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (filter_definitions[key].scope != FILTER_SCOPE_SOURCE)
			of_records |= FILTER_BIT(key);
	return filter_list_copy(list, from, of_records);
}

int filter_list_for_request(struct filter_list *list, const struct filter_list *from,
			    uint64_t now_ns)
{
	int status = filter_list_copy(list, from, 0);
	if (status == STATUS_OK && from->ends_now && !filter_list_value(from, FILTER_UNTIL))
		status = filter_list_add(list, FILTER_UNTIL, "now", now_ns);
	return status;
}

const char *filter_list_value(const struct filter_list *list, enum filter_key key)
{
	for (size_t i = list->count; i > 0; i--)
		if (strcmp(list->items[i - 1]->key, filter_definitions[key].name) == 0)
			return list->items[i - 1]->value;
	return NULL;
}

unsigned filter_list_keys(const struct filter_list *list)
{
	unsigned keys = 0;
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (filter_list_value(list, key))
			keys |= FILTER_BIT(key);
	return keys;
}

void filter_keys_note_ignored(unsigned keys, const char *why, struct caveat_list *caveats)
{
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (keys & FILTER_BIT(key))
			caveat_list_add(caveats, "filter_ignored",
					"%s, so --%s has no effect here.", why,
					filter_definitions[key].name);
}

bool filter_list_selects_only(const struct filter_list *list, Kprof__Kind kind)
{
	for (size_t i = 0; i < list->count; i++)
		if (filter_find(list->items[i]->key) == FILTER_KIND &&
		    strcmp(list->items[i]->value, kind_name(kind)) != 0)
			return false;
	return filter_list_value(list, FILTER_KIND) != NULL;
}

void filter_list_release(struct filter_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->items[i]->value);
		free(list->items[i]);
	}
	free(list->items);
	*list = (struct filter_list){0};
}
