/* Turns a request's filters into rules, and puts those into the list or takes them out. */
#include "proto/policy/edit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/model/filters.h"
#include "proto/model/limits.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/job.h"
#include "proto/wire/message_copy.h"

#define DAEMON_LABEL_PREFIX "cgroup."

/* One filter. Those with the same key, and for labels the same label, are alternatives. */
struct condition {
	enum filter_key key;
	char label[LIMIT_TEXT_BYTES + 1];
	const char *value;
	uint32_t uid;
};

struct editing {
	const Kprof__PolicyRequest *request;
	struct failure *failure;
	struct condition conditions[POLICY_MAX_RULES];
	size_t condition_count;
	/* This is the rule under construction, which borrows from the conditions. */
	Kprof__Rule rule;
	Kprof__Label labels[LIMIT_LABELS];
	Kprof__Label *label_list[LIMIT_LABELS];
	/* This is the resulting list. It borrows from the old policy and from `made`. */
	Kprof__Rule *rules[POLICY_MAX_RULES];
	size_t count;
	Kprof__Rule *made[POLICY_MAX_RULES];
	size_t made_count;
};

bool policy_request_edits(const Kprof__PolicyRequest *request)
{
	return request->has_share || request->remove;
}

static int read_label(const char *pair, struct condition *condition, struct failure *failure)
{
	size_t length = strcspn(pair, "=");
	if (!pair[length] || length == 0 || length > LIMIT_TEXT_BYTES)
		return failure_set(failure, -EINVAL, "--label takes KEY=VALUE, not '%.64s'", pair);
	if (strncmp(pair, DAEMON_LABEL_PREFIX, strlen(DAEMON_LABEL_PREFIX)) == 0)
		return failure_set(failure, -EINVAL,
				   "only the daemon knows the label '%.64s', and a process must "
				   "decide before it connects: use --job, --user or another label",
				   pair);
	memcpy(condition->label, pair, length);
	condition->value = pair + length + 1;
	return 0;
}

/* The daemon escapes other bytes in a source's texts, and so would not decide as the library does.
 */
static bool is_utf8(const char *text)
{
	while (*text && !text_character_at(text).stray)
		text += text_character_at(text).bytes;
	return !*text;
}

static int read_condition(const Kprof__Filter *filter, struct condition *condition,
			  struct failure *failure)
{
	int key = filter_find(filter->key);
	uint64_t uid = 0;
	condition->key = key == FILTER_NAMESPACE ? FILTER_LABEL : (enum filter_key)key;
	condition->value = filter->value;
	if (key == FILTER_LABEL)
		read_label(filter->value, condition, failure);
	else if (key == FILTER_NAMESPACE && strcmp(filter->value, JOB_NO_NAMESPACE) != 0)
		memcpy(condition->label, JOB_LABEL_NAMESPACE, sizeof(JOB_LABEL_NAMESPACE));
	else if (key == FILTER_USER && text_parse_unsigned(filter->value, UINT32_MAX, &uid) == 0)
		condition->uid = (uint32_t)uid;
	else if (key != FILTER_JOB)
		failure_set(failure, -EINVAL,
			    "a rule is for a user, a job, a namespace or a label, "
			    "and cannot have --%.64s %.64s",
			    filter->key, filter->value);
	if (!*condition->value || strlen(condition->value) > LIMIT_TEXT_BYTES ||
	    !is_utf8(filter->value))
		failure_set(failure, -EINVAL, "the value of --%s must be 1 to %u bytes of UTF-8",
			    filter->key, LIMIT_TEXT_BYTES);
	return failure->code;
}

static int compare_conditions(const void *left, const void *right)
{
	const struct condition *a = left;
	const struct condition *b = right;
	return a->key != b->key ? (int)a->key - (int)b->key : strcmp(a->label, b->label);
}

static int read_conditions(struct editing *editing, const Kprof__Request *request)
{
	const Kprof__PolicyRequest *wanted = request->policy;
	if (wanted->share > POLICY_FULL_SHARE || (wanted->has_share && wanted->remove))
		return failure_set(editing->failure, -EINVAL,
				   "a rule is either removed, or set to a share of up to 100%%");
	if (wanted->all && (request->n_filters || !wanted->remove))
		return failure_set(editing->failure, -EINVAL,
				   "--all goes with --remove, and with no filter");
	if (request->n_filters > POLICY_MAX_RULES)
		return failure_set(editing->failure, -EINVAL,
				   "a command can have at most %u filters", POLICY_MAX_RULES);
	for (size_t i = 0; i < request->n_filters; i++)
		if (read_condition(request->filters[i], &editing->conditions[i], editing->failure))
			return editing->failure->code;
	editing->condition_count = request->n_filters;
	qsort(editing->conditions, editing->condition_count, sizeof(*editing->conditions),
	      compare_conditions);
	return 0;
}

static int refuse_missing(struct editing *editing)
{
	struct buffer whom = {0};
	policy_format_conditions(&whom, &editing->rule);
	int rc = failure_set(
		editing->failure, -ENOENT,
		"there is no rule for %s: give exactly the filters that it was set with",
		text_finish(&whom));
	buffer_release(&whom);
	return rc;
}

static int refuse_size(struct failure *failure)
{
	return failure_set(
		failure, -E2BIG,
		"a policy can have at most %u rules and %u KiB: remove some with --remove",
		POLICY_MAX_RULES, POLICY_MAX_BYTES >> 10);
}

static bool is_for_everybody(const Kprof__Rule *rule)
{
	return !rule->has_uid && !rule->job && !rule->n_labels;
}

/* The last place is kept for everybody's rule, so that tracing can always be switched off. */
static bool is_full(const struct editing *editing)
{
	size_t others = !is_for_everybody(&editing->rule);
	for (size_t i = 0; i < editing->count; i++)
		others += !is_for_everybody(editing->rules[i]);
	return others >= POLICY_MAX_RULES || editing->count == POLICY_MAX_RULES ||
	       editing->made_count == POLICY_MAX_RULES;
}

static int apply_rule(struct editing *editing)
{
	size_t kept = 0;
	for (size_t i = 0; i < editing->count; i++)
		if (!policy_same_conditions(editing->rules[i], &editing->rule))
			editing->rules[kept++] = editing->rules[i];
	bool found = kept < editing->count;
	editing->count = kept;
	if (editing->request->remove)
		return found ? 0 : refuse_missing(editing);
	if (is_full(editing))
		return refuse_size(editing->failure);
	Kprof__Rule *rule = message_copy(&editing->rule.base);
	if (!rule)
		return failure_from_code(editing->failure, -ENOMEM);
	editing->made[editing->made_count++] = editing->rules[editing->count++] = rule;
	editing->rule.set_ns++;
	return 0;
}

static int add_condition(struct editing *editing, const struct condition *condition)
{
	Kprof__Rule *rule = &editing->rule;
	if (condition->key == FILTER_USER) {
		rule->has_uid = true;
		rule->uid = condition->uid;
	} else if (condition->key == FILTER_JOB) {
		rule->job = (char *)condition->value;
	} else if (rule->n_labels == LIMIT_LABELS) {
		return failure_set(editing->failure, -EINVAL, "a rule can have at most %u labels",
				   LIMIT_LABELS);
	} else {
		Kprof__Label *label = &editing->labels[rule->n_labels];
		kprof__label__init(label);
		label->key = (char *)condition->label;
		label->value = (char *)condition->value;
		editing->label_list[rule->n_labels++] = label;
	}
	return 0;
}

/* Applies a rule for each way of choosing among the alternatives. */
static int apply_rules(struct editing *editing)
{
	const struct condition *conditions = editing->conditions;
	for (size_t number = 0;; number++) {
		/* The number's digits are the choices, and what is left over ends the count. */
		size_t rest = number;
		editing->rule.n_labels = 0;
		for (size_t first = 0, end = 0; first < editing->condition_count; first = end) {
			while (end < editing->condition_count &&
			       compare_conditions(&conditions[first], &conditions[end]) == 0)
				end++;
			if (add_condition(editing, &conditions[first + rest % (end - first)]) < 0)
				return editing->failure->code;
			rest /= end - first;
		}
		if (rest > 0 || apply_rule(editing) < 0)
			return editing->failure->code;
	}
}

static int copy_result(struct editing *editing, const Kprof__Policy *policy, Kprof__Policy **out)
{
	Kprof__Policy draft = KPROF__POLICY__INIT;
	draft.rules = editing->rules;
	draft.n_rules = editing->count;
	if (editing->made_count && !is_for_everybody(&editing->rule) &&
	    kprof__policy__get_packed_size(&draft) > POLICY_MAX_BYTES)
		return refuse_size(editing->failure);
	draft.fleet_rules = policy->fleet_rules;
	draft.n_fleet_rules = policy->n_fleet_rules;
	draft.fleet_ns = policy->fleet_ns;
	*out = message_copy(&draft.base);
	return failure_from_code(editing->failure, *out ? 0 : -ENOMEM);
}

int policy_edit(const Kprof__Policy *policy, const Kprof__Request *request, uint32_t uid,
		uint64_t now_ns, Kprof__Policy **out, struct failure *failure)
{
	struct editing *editing = calloc(1, sizeof(*editing));
	if (!editing)
		return failure_from_code(failure, -ENOMEM);
	editing->request = request->policy;
	editing->failure = failure;
	kprof__rule__init(&editing->rule);
	editing->rule.labels = editing->label_list;
	editing->rule.share = request->policy->share;
	editing->rule.set_by = uid;
	editing->rule.set_ns = now_ns;

	int rc = read_conditions(editing, request);
	if (rc == 0 && !request->policy->all && policy->n_rules > POLICY_MAX_RULES)
		rc = refuse_size(failure);
	if (rc == 0 && !request->policy->all) {
		for (; editing->count < policy->n_rules; editing->count++)
			editing->rules[editing->count] = policy->rules[editing->count];
		rc = apply_rules(editing);
	}
	if (rc == 0)
		rc = copy_result(editing, policy, out);
	for (size_t i = 0; i < editing->made_count; i++)
		kprof__rule__free_unpacked(editing->made[i], NULL);
	free(editing);
	return rc;
}
