/* Merges the shorter summaries of a span, and the hours that none of them has, user by user. */
#include "daemon/store/summaries/draft.h"

#include <errno.h>

#include "daemon/store/read/read_expired.h"
#include "proto/util/array.h"

/* A summary is kept if it is this many times cheaper to read. That also bounds its share of disk.
 */
#define MIN_GAIN 4
/* Finding an hour or a summary costs a query about as much as reading this many rollups. */
#define COST_OF_INPUT 4
/* A span that costs less is read in no time anyway. */
#define MIN_COST 64
#define MAX_BYTES (32U << 20)
/* These take about 4 MB, so memory does not grow with the number of short-lived processes. */
#define MAX_INPUTS 16384

struct draft_input {
	/* For a shorter summary, only its id and its window are set here. */
	struct period period;
	/* This is the user of a summary, and NULL for an hour. */
	struct draft_user *user;
};

static int count_bytes(struct draft *draft, size_t bytes)
{
	draft->bytes += bytes;
	return draft->bytes > MAX_BYTES ? -ENODATA : 0;
}

static int add_input(struct draft *draft, struct draft_input input)
{
	if (draft->input_count == MAX_INPUTS)
		return -ENODATA;
	if (ARRAY_RESERVE(draft->inputs, draft->input_capacity, draft->input_count + 1) < 0)
		return -ENOMEM;
	draft->inputs[draft->input_count++] = input;
	return count_bytes(draft, sizeof(input) + sizeof(struct member));
}

/* Adds members and losses to their user, who is created if need be. */
static int add_head(struct draft *draft, const struct summary_head *head, struct draft_user **out)
{
	struct draft_user *user;
	HASH_FIND(hh, draft->users, &head->uid, sizeof(head->uid), user);
	if (!user) {
		user = calloc(1, sizeof(*user));
		if (!user)
			return -ENOMEM;
		user->head = (struct summary_head){.span = draft->span, .uid = head->uid};
		HASH_ADD(hh, draft->users, head.uid, sizeof(head->uid), user);
		if (!HASH_ADDED(user)) {
			free(user);
			return -ENOMEM;
		}
	}
	*out = user;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		user->head.losses[cause] = stats_sum(user->head.losses[cause], head->losses[cause]);
	return members_add(&user->head.members, head->members.items, head->members.count);
}

struct listing {
	struct draft *draft;
	struct taken_spans taken;
};

static int list_span(void *context, struct span_summaries *summaries)
{
	struct listing *listing = context;
	int rc = taken_spans_add(&listing->taken, summaries->span);
	for (size_t i = 0; rc == 0 && i < summaries->count; i++) {
		const struct stored_summary *summary = &summaries->items[i];
		struct draft_input input = {
			.period = {.id = summary->id, .window = summaries->span}};
		rc = add_head(listing->draft, &summary->head, &input.user)
			     ?: add_input(listing->draft, input);
	}
	return rc < 0 ? rc : 1;
}

static int list_hour(void *context, const struct period *hour)
{
	struct listing *listing = context;
	/* Only the hour itself can tell a query of these. */
	if (hour->expiring || hour->damaged)
		return -ENODATA;
	uint64_t losses = 0;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		losses |= hour->losses[cause];
	if (!losses && window_is_empty(hour->occupied))
		return 0;
	return add_input(listing->draft, (struct draft_input){.period = *hour});
}

int draft_begin(struct draft *draft, struct snapshot *snapshot)
{
	struct listing listing = {.draft = draft};
	int rc = snapshot_offer_spans(snapshot, draft->span, list_span, &listing);
	if (rc == 0)
		rc = snapshot_each_other_hour(snapshot, draft->span, &listing.taken, list_hour,
					      &listing);
	free(listing.taken.items);
	return rc == 0 && draft->input_count < MIN_GAIN ? -ENODATA : rc;
}

struct adding {
	struct draft *draft;
	struct draft_user *user;
	uint64_t period_ns;
	Kprof__Kind kind;
};

static struct draft_entry *find_entry(const struct adding *adding, int64_t name)
{
	struct draft_entry *entry;
	HASH_FIND(hh, adding->user->entries, &name, sizeof(name), entry);
	if (entry)
		return entry;
	entry = malloc(sizeof(*entry));
	if (!entry)
		return NULL;
	*entry = (struct draft_entry){.name = name, .kind = adding->kind, .rollup = ROLLUP_EMPTY};
	HASH_ADD(hh, adding->user->entries, name, sizeof(name), entry);
	adding->draft->bytes += sizeof(*entry);
	if (HASH_ADDED(entry))
		return entry;
	free(entry);
	return NULL;
}

static int add_rollup(void *context, const struct rollup_row *row)
{
	const struct adding *adding = context;
	struct draft_entry *entry = find_entry(adding, row->name);
	if (!entry)
		return -ENOMEM;
	const struct stats *stats = &entry->rollup.stats;
	size_t before_bytes = stats_held_bytes(stats);
	struct rollup rollup;
	int rc = rollup_decode(row->encoded, adding->period_ns, &rollup);
	if (rc == 0)
		rc = rollup_merge(&entry->rollup, &rollup);
	rollup_release(&rollup);
	adding->draft->input_cost++;
	/* A stored rollup gets its mean from its total, so the total must not have stopped. */
	if (rc == 0 && stats->total_ns == UINT64_MAX)
		return -ENODATA;
	/* Further metrics would be left out, though a query that already has them adds to them. */
	if (rc == 0 && stats->metric_count == STATS_MAX_METRICS)
		return -ENODATA;
	return rc ?: count_bytes(adding->draft, stats_held_bytes(stats) - before_bytes);
}

static int add_summary(struct draft *draft, struct snapshot *snapshot,
		       const struct draft_input *input)
{
	struct adding adding = {draft, input->user, .period_ns = input->period.window.from_ns};
	struct stored_summary summary = {.id = input->period.id};
	int rc = snapshot_read_entries(snapshot, &summary);
	for (struct summary_entry entry; rc == 0 && summary_entry_take(&summary.entries, &entry);) {
		adding.kind = entry.kind;
		rc = add_rollup(&adding,
				&(struct rollup_row){entry.name, VALUE_UNKNOWN, entry.encoded});
	}
	buffer_release(&summary.bytes);
	return rc;
}

static int add_member(struct adding *adding, const struct stored_source *source,
		      const struct period *hour)
{
	if (source->damaged)
		return -ENODATA;
	const Kprof__Source *identity = source->identity;
	struct member member = {.source = source->id};
	if (identity->job)
		member.job = member_job_key(identity->uid, expired_job_key(identity->job));
	struct summary_head head = {.uid = identity->uid, .members = {&member, 1, 1}};
	memcpy(head.losses, hour->losses, sizeof(head.losses));
	return add_head(adding->draft, &head, &adding->user);
}

static int add_hour(struct draft *draft, struct snapshot *snapshot, const struct period *hour)
{
	struct adding adding = {draft, .period_ns = hour->window.from_ns};
	struct stored_source source;
	int rc = snapshot_source(snapshot, hour->source, &source);
	if (rc == 0)
		rc = add_member(&adding, &source, hour);
	stored_source_release(&source);
	for (int kind = 0; rc == 0 && kind < KIND_COUNT; kind++) {
		adding.kind = kind;
		rc = snapshot_each_rollup(snapshot, hour, kind, SNAPSHOT_ANY, add_rollup, &adding);
	}
	/* A source that was cleared is in no answer. */
	return rc == -ENOENT ? 0 : rc;
}

int draft_add_next(struct draft *draft, struct snapshot *snapshot)
{
	const struct draft_input *input = &draft->inputs[draft->next++];
	draft->input_cost += COST_OF_INPUT;
	int rc = input->user ? add_summary(draft, snapshot, input)
			     : add_hour(draft, snapshot, &input->period);
	return rc == -EBADMSG ? -ENODATA : rc;
}

int draft_finish(const struct draft *draft)
{
	uint64_t cost = 0;
	for (const struct draft_user *user = draft->users; user; user = user->hh.next)
		cost += COST_OF_INPUT + HASH_COUNT(user->entries);
	return draft->input_cost >= MIN_COST && draft->input_cost >= MIN_GAIN * cost ? 0 : -ENODATA;
}

int draft_encode_entries(const struct draft_user *user, struct buffer *out)
{
	struct buffer rollup = {0};
	buffer_clear(out);
	int rc = 0;
	for (const struct draft_entry *each = user->entries; rc == 0 && each;
	     each = each->hh.next) {
		rc = rollup_encode(&each->rollup, user->head.span.from_ns, &rollup);
		struct cursor encoded = {.data = rollup.data, .remaining = rollup.length};
		summary_entry_append(out, &(struct summary_entry){each->kind, each->name, encoded});
	}
	buffer_release(&rollup);
	return rc ?: rollup_seal(out);
}

static void entry_free(struct draft_entry *entry)
{
	rollup_release(&entry->rollup);
	free(entry);
}

static void user_free(struct draft_user *user)
{
	HASH_RELEASE(user->entries, entry_free);
	members_release(&user->head.members);
	free(user);
}

void draft_release(struct draft *draft)
{
	HASH_RELEASE(draft->users, user_free);
	free(draft->inputs);
	*draft = (struct draft){0};
}
