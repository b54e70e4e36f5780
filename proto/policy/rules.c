/* Matches rules against a process, picks the one that decides, and puts rules into words. */
#include "proto/policy/rules.h"

#include <errno.h>
#include <string.h>

#include "proto/model/limits.h"
#include "proto/util/hash.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/job.h"

#define SHARE_PER_PERCENT 100U
#define SUMMARY_RULES 3

uint32_t policy_lot(const char *job, uint32_t uid)
{
	uint64_t hash =
		job && *job ? XXH3_64bits(job, strlen(job)) : XXH3_64bits_withSeed("", 0, uid);
	return (uint32_t)(hash % POLICY_FULL_SHARE);
}

static bool has_labels_of(const Kprof__Rule *rule, Kprof__Label *const *labels, size_t count)
{
	for (size_t wanted = 0; wanted < rule->n_labels; wanted++) {
		bool found = false;
		for (size_t i = 0; i < count; i++)
			found |= strcmp(labels[i]->key, rule->labels[wanted]->key) == 0 &&
				 strcmp(labels[i]->value, rule->labels[wanted]->value) == 0;
		if (!found)
			return false;
	}
	return true;
}

static bool matches(const Kprof__Rule *rule, const struct policy_subject *subject)
{
	/* A condition of a later release cannot be tested here. Such a rule may only switch off. */
	if (rule->base.n_unknown_fields && rule->share > 0)
		return false;
	if (rule->has_uid && rule->uid != subject->uid)
		return false;
	if (rule->job &&
	    !job_has_name(subject->job, subject->labels, subject->label_count, rule->job, true))
		return false;
	return has_labels_of(rule, subject->labels, subject->label_count);
}

/* A job counts for more than a user, and a user for more than any number of labels. */
static size_t specificity(const Kprof__Rule *rule)
{
	size_t user_weight = LIMIT_LABELS + 1;
	return (rule->job ? 2 * user_weight : 0) + (rule->has_uid ? user_weight : 0) +
	       rule->n_labels;
}

static const Kprof__Rule *excluding_rule(Kprof__Rule *const *rules, size_t count,
					 const struct policy_subject *subject)
{
	const Kprof__Rule *deciding = NULL;
	bool newer_is_off = false;
	for (size_t i = count; i-- > 0;) {
		if ((newer_is_off && rules[i]->share > 0) || !matches(rules[i], subject))
			continue;
		newer_is_off |= rules[i]->share == 0;
		if (!deciding || specificity(rules[i]) > specificity(deciding))
			deciding = rules[i];
	}
	return deciding && subject->lot >= deciding->share ? deciding : NULL;
}

const Kprof__Rule *policy_excluding_rule(const Kprof__Policy *policy,
					 const struct policy_subject *subject)
{
	const Kprof__Rule *rule = excluding_rule(policy->rules, policy->n_rules, subject);
	return rule ? rule : excluding_rule(policy->fleet_rules, policy->n_fleet_rules, subject);
}

static bool covers(const Kprof__Rule *wide, const Kprof__Rule *narrow)
{
	if (wide->has_uid && !(narrow->has_uid && narrow->uid == wide->uid))
		return false;
	if (wide->job && !(narrow->job && strcmp(narrow->job, wide->job) == 0))
		return false;
	return has_labels_of(wide, narrow->labels, narrow->n_labels);
}

bool policy_same_conditions(const Kprof__Rule *a, const Kprof__Rule *b)
{
	return covers(a, b) && covers(b, a) && a->base.n_unknown_fields == b->base.n_unknown_fields;
}

bool policy_is_overridden(Kprof__Rule *const *rules, size_t count, size_t index)
{
	for (size_t newer = index + 1; newer < count; newer++)
		if (rules[index]->share > 0 && rules[newer]->share == 0 &&
		    covers(rules[newer], rules[index]))
			return true;
	return false;
}

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

int policy_parse_share(const char *text, uint32_t *share)
{
	*share = strcmp(text, "on") == 0 ? POLICY_FULL_SHARE : 0;
	if (*share || strcmp(text, "off") == 0)
		return 0;
	if (!is_digit(*text))
		return -EINVAL;
	for (; is_digit(*text) && *share <= POLICY_FULL_SHARE; text++)
		*share = *share * 10 + (uint32_t)(*text - '0') * SHARE_PER_PERCENT;
	if (*text == '.' && is_digit(text[1]))
		for (uint32_t unit = SHARE_PER_PERCENT / 10; is_digit(*++text) && unit; unit /= 10)
			*share += (uint32_t)(*text - '0') * unit;
	return strcmp(text, "%") == 0 && *share <= POLICY_FULL_SHARE ? 0 : -EINVAL;
}

void policy_format_share(struct buffer *out, uint32_t share)
{
	if (share == 0)
		text_append(out, "off");
	else if (share >= POLICY_FULL_SHARE)
		text_append(out, "on");
	else
		text_append_format(out, "%g%%", (double)share / SHARE_PER_PERCENT);
}

void policy_format_conditions(struct buffer *out, const Kprof__Rule *rule)
{
	size_t start = out->length;
	if (rule->job)
		text_append_format(out, "job %s", rule->job);
	if (rule->has_uid)
		text_append_format(out, "%suid %u", out->length > start ? ", " : "", rule->uid);
	for (size_t i = 0; i < rule->n_labels; i++)
		text_append_format(out, "%s%s=%s", out->length > start ? ", " : "",
				   rule->labels[i]->key, rule->labels[i]->value);
	if (out->length == start)
		text_append(out, "everybody");
}

void policy_summarise(struct buffer *out, Kprof__Rule *const *rules, size_t count)
{
	uint32_t usual = POLICY_FULL_SHARE;
	for (size_t i = 0; i < count; i++)
		if (specificity(rules[i]) == 0)
			usual = rules[i]->share;
	policy_format_share(out, usual);

	size_t exceptions = 0;
	for (size_t i = count; i-- > 0;) {
		if (specificity(rules[i]) == 0 || policy_is_overridden(rules, count, i) ||
		    ++exceptions > SUMMARY_RULES)
			continue;
		text_append(out, "; ");
		policy_format_share(out, rules[i]->share);
		text_append(out, " for ");
		policy_format_conditions(out, rules[i]);
	}
	if (exceptions > SUMMARY_RULES)
		text_append_format(out, "; and %zu more", exceptions - SUMMARY_RULES);
}
