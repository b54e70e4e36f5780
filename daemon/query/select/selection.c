/* Parses a request's filters, and tests sources, devices and names against them. */
#include "daemon/query/select/selection.h"

#include <errno.h>
#include <strings.h>

#include "daemon/names/short_name.h"
#include "daemon/store/read/focus.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"
#include "proto/util/text.h"
#include "proto/wire/job.h"

#define KERNEL_ID_DIGITS 16
/* A request may take this long from the client to here. */
#define REQUEST_DELAY_NS (5 * SECOND_NS)
/* The rows of this many days take about as long to read as the identities of a year's sources. */
#define UNFOCUSED_NS (14 * DAY_NS)

static bool is_uuid(const char *text)
{
	return strncasecmp(text, "GPU-", 4) == 0 || strncasecmp(text, "MIG-", 4) == 0;
}

/* Returns NULL, or what the value should have been, for an error. */
static const char *parse_value(struct condition *condition)
{
	const char *text = condition->text;
	int known = 0;
	switch (condition->key) {
	case FILTER_KIND:
	case FILTER_CLASS:
		known = condition->key == FILTER_KIND ? kind_parse(text) : kernel_class_parse(text);
		condition->number = (uint64_t)known;
		return known < 0 ? filter_definitions[condition->key].help : NULL;
	case FILTER_GPU:
		condition->exact = text_parse_unsigned(text, UINT32_MAX, &condition->number) < 0;
		return condition->exact && !is_uuid(text) ? filter_definitions[FILTER_GPU].help
							  : NULL;
	default:
		break;
	}
	switch (filter_definitions[condition->key].type) {
	case FILTER_TYPE_TEXT:
		return NULL;
	case FILTER_TYPE_LABEL:
		return strchr(text, '=') ? NULL : "KEY=VALUE";
	case FILTER_TYPE_TIME:
		return text_parse_unsigned(text, UINT64_MAX, &condition->number) < 0
			       ? "nanoseconds since the Unix epoch"
			       : NULL;
	default:
		return text_parse_unsigned(text, UINT32_MAX, &condition->number) < 0
			       ? "a whole number below 2^32"
			       : NULL;
	}
}

static int add_condition(struct selection *selection, const Kprof__Filter *filter,
			 bool whole_sources, struct failure *failure)
{
	int key = filter_find(filter->key);
	if (key < 0 || filter->base.n_unknown_fields)
		return failure_set(failure, -EINVAL,
				   "this daemon does not know the filter '%.64s': upgrade kprofd",
				   filter->key);
	if (whole_sources && filter_definitions[key].scope != FILTER_SCOPE_SOURCE)
		return failure_set(failure, -EINVAL,
				   "this command takes whole sources, so --%s cannot narrow it",
				   filter->key);
	struct condition condition = {.key = key, .text = filter->value};
	const char *expected = parse_value(&condition);
	if (expected)
		return failure_set(failure, -EINVAL, "--%s takes %s, not '%.64s'", filter->key,
				   expected, filter->value);

	selection->conditions[selection->count++] = condition;
	selection->keys |= 1U << key;
	if (key == FILTER_KIND)
		selection->kinds |= 1U << condition.number;
	if (key == FILTER_SINCE)
		selection->window = window_overlap(
			selection->window,
			(struct window){condition.number < INT64_MAX ? condition.number : INT64_MAX,
					INT64_MAX});
	if (key == FILTER_UNTIL)
		selection->window =
			window_overlap(selection->window, (struct window){0, condition.number});
	return 0;
}

int selection_parse(const Kprof__Request *request, const struct peer *peer, bool whole_sources,
		    struct selection *selection, struct failure *failure)
{
	*selection =
		(struct selection){.peer = *peer, .window = WINDOW_ALL, .now_ns = clock_wall_ns()};
	selection->whole_arrays = request->command_case != KPROF__REQUEST__COMMAND_CLEAR &&
				  request->command_case != KPROF__REQUEST__COMMAND_ORDER;
	if (request->n_filters > SELECTION_MAX_FILTERS)
		return failure_set(failure, -EINVAL, "a command can have at most %d filters",
				   SELECTION_MAX_FILTERS);
	for (size_t i = 0; i < request->n_filters; i++)
		if (add_condition(selection, request->filters[i], whole_sources, failure) < 0)
			return failure->code;
	if (!selection->kinds)
		selection->kinds = KINDS_BY_DEFAULT;
	return 0;
}

bool selection_ends_now(const struct selection *selection)
{
	uint64_t until_ns = selection->window.until_ns;
	return until_ns <= selection->now_ns && selection->now_ns - until_ns < REQUEST_DELAY_NS;
}

struct resolving {
	const struct selection *selection;
	struct condition *condition;
	bool by_id;
};

static int take_if_exact(void *context, const struct stored_name *name)
{
	struct resolving *resolving = context;
	struct condition *condition = resolving->condition;
	if (!(resolving->selection->kinds & 1U << name->kind) ||
	    (!resolving->by_id && strcmp(name->name, condition->text) != 0))
		return 0;
	condition->exact = true;
	condition->number = name->hash;
	return 1;
}

bool selection_parse_id(const char *pattern, uint64_t *id)
{
	*id = strtoull(pattern, NULL, 16);
	return strlen(pattern) == KERNEL_ID_DIGITS &&
	       strspn(pattern, "0123456789abcdefABCDEF") == KERNEL_ID_DIGITS;
}

/* This looks only among the user's own names, since another's must not affect the answer. */
static int resolve_pattern(const struct selection *selection, struct condition *condition,
			   name_finder *find, void *store)
{
	const char *text = condition->text;
	uint32_t uid = selection->peer.uid;
	const uint32_t *owner = selection->peer.admin ? NULL : &uid;
	struct resolving resolving = {selection, condition, false};
	int rc = find(store, XXH3_64bits(text, strlen(text)), owner, take_if_exact, &resolving);
	uint64_t id;
	resolving.by_id = selection_parse_id(text, &id);
	if (rc == 0 && resolving.by_id && !condition->exact)
		rc = find(store, id, owner, take_if_exact, &resolving);
	return rc;
}

int selection_resolve_with(struct selection *selection, name_finder *find, void *store)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < selection->count; i++)
		if (selection->conditions[i].key == FILTER_KERNEL)
			rc = resolve_pattern(selection, &selection->conditions[i], find, store);
	return rc;
}

static int find_in_snapshot(void *snapshot, uint64_t hash, const uint32_t *uid, name_visitor *visit,
			    void *context)
{
	return snapshot_names_with_hash(snapshot, hash, uid, visit, context);
}

bool selection_needs_identity(const struct selection *selection)
{
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (selection_uses(selection, key) && key != FILTER_USER &&
		    filter_definitions[key].scope == FILTER_SCOPE_SOURCE)
			return true;
	return false;
}

int selection_focus(const struct selection *selection, struct snapshot *snapshot, uint64_t since_ns)
{
	if (!selection_needs_identity(selection) || since_ns + UNFOCUSED_NS > selection->now_ns)
		return 0;
	return snapshot_focus(snapshot, selection_has_source, selection);
}

int selection_resolve(struct selection *selection, struct snapshot *snapshot)
{
	int rc = selection_focus(selection, snapshot, selection->window.from_ns);
	return rc < 0 ? rc : selection_resolve_with(selection, find_in_snapshot, snapshot);
}

static bool is_text(const char *value, const char *wanted)
{
	return value && strcmp(value, wanted) == 0;
}

static bool has_label(const Kprof__Source *source, const char *pair)
{
	for (size_t i = 0; i < source->n_labels; i++) {
		size_t length = strlen(source->labels[i]->key);
		if (strncmp(pair, source->labels[i]->key, length) == 0 && pair[length] == '=' &&
		    is_text(source->labels[i]->value, pair + length + 1))
			return true;
	}
	return false;
}

static bool source_meets(const struct selection *selection, const Kprof__Source *source,
			 const struct condition *condition)
{
	switch (condition->key) {
	case FILTER_JOB:
		return job_has_name(source->job, source->labels, source->n_labels, condition->text,
				    selection->whole_arrays);
	case FILTER_EXACT_JOB:
		return is_text(source->job, condition->text);
	case FILTER_NAMESPACE:
		return is_text(job_of_source(source).namespace ?: JOB_NO_NAMESPACE,
			       condition->text);
	case FILTER_HOST:
		return is_text(source->host, condition->text);
	case FILTER_RANK:
		return source->has_rank && source->rank == condition->number;
	case FILTER_PID:
		return source->has_pid && source->pid == condition->number;
	case FILTER_USER:
		return source->uid == condition->number;
	case FILTER_LABEL:
		return has_label(source, condition->text);
	default:
		/* A filter on sources that is not listed above selects none. */
		return filter_definitions[condition->key].scope != FILTER_SCOPE_SOURCE;
	}
}

bool selection_has_source(const Kprof__Source *source, const void *context)
{
	const struct selection *selection = context;
	if (!selection->peer.admin && source->uid != selection->peer.uid)
		return false;
	unsigned met = 0;
	for (size_t i = 0; i < selection->count; i++) {
		if (source_meets(selection, source, &selection->conditions[i]))
			met |= 1U << selection->conditions[i].key;
		else if (selection->conditions[i].key == FILTER_LABEL)
			return false;
	}
	return met == selection->keys;
}

bool selection_has_user(const struct selection *selection, uint32_t uid)
{
	bool wanted = !selection_uses(selection, FILTER_USER);
	for (size_t i = 0; i < selection->count; i++)
		wanted |= selection->conditions[i].key == FILTER_USER &&
			  selection->conditions[i].number == uid;
	return wanted && (selection->peer.admin || uid == selection->peer.uid);
}

bool selection_has_device(const struct selection *selection, const Kprof__Device *device)
{
	for (size_t i = 0; device && i < selection->count; i++) {
		const struct condition *condition = &selection->conditions[i];
		if (condition->key == FILTER_GPU &&
		    (condition->exact
			     ? device->uuid && strcasecmp(device->uuid, condition->text) == 0
			     : device->has_index && device->index == condition->number))
			return true;
	}
	return !selection_uses(selection, FILTER_GPU);
}

bool selection_needs_index(const struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++)
		if (selection->conditions[i].key == FILTER_GPU && !selection->conditions[i].exact)
			return true;
	return false;
}

/* The pieces between the stars must occur one after the other. Returns 1, 0 or -ENOMEM. */
static int contains(const char *text, const char *pattern)
{
	char *pieces = strdup(pattern);
	if (!pieces)
		return -ENOMEM;
	for (char *rest = pieces, *piece; text && (piece = strsep(&rest, "*"));) {
		text = strcasestr(text, piece);
		text = text ? text + strlen(piece) : NULL;
	}
	free(pieces);
	return text != NULL;
}

enum kernel_class selection_class_of(const struct stored_name *name)
{
	if (name->kind != KPROF__KIND__KIND_KERNEL)
		return CLASS_OTHER;
	int given = name->class_name ? kernel_class_parse(name->class_name) : -ENOENT;
	return given >= 0 ? (enum kernel_class)given
			  : kernel_class_of(name->class_patterns, name->name);
}

char *selection_short_name_of(const struct stored_name *name)
{
	return name->kind == KPROF__KIND__KIND_KERNEL ? short_name(name->name) : strdup(name->name);
}

/* People also paste a short name from a table, or a mangled one from another tool. */
static int name_meets(const struct stored_name *name, const struct condition *condition)
{
	if (condition->key == FILTER_CLASS)
		return selection_class_of(name) == condition->number;
	if (condition->key != FILTER_KERNEL)
		return 1;
	if (condition->exact)
		return name->hash == condition->number;
	int found = is_text(name->raw, condition->text) ? 1 : contains(name->name, condition->text);
	if (found || name->kind != KPROF__KIND__KIND_KERNEL || !strpbrk(condition->text, "<."))
		return found;
	char *shorter = short_name(name->name);
	found = shorter ? contains(shorter, condition->text) : -ENOMEM;
	free(shorter);
	return found;
}

int selection_has_name(const struct selection *selection, const struct stored_name *name)
{
	if (!(selection->kinds & 1U << name->kind))
		return 0;
	unsigned met = 0;
	for (size_t i = 0; i < selection->count; i++) {
		int rc = name_meets(name, &selection->conditions[i]);
		if (rc < 0)
			return rc;
		met |= (unsigned)rc << selection->conditions[i].key;
	}
	return met == selection->keys;
}

int selection_has_range(const struct selection *selection, const char *name)
{
	int found = 0;
	for (size_t i = 0; found == 0 && i < selection->count; i++)
		if (selection->conditions[i].key == FILTER_RANGE)
			found = contains(name, selection->conditions[i].text);
	return found;
}
