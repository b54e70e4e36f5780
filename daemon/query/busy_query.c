/*
 * Sorts tracks into the rows of an answer about busy time, finds their wall time, and sends them.
 */
#include "daemon/query/busy_query.h"

#include <errno.h>
#include <sys/param.h>

/* A running program's records of this last stretch may be on their way, so it is not idle time. */
#define DELIVERY_NS (5 * SECOND_NS)

int busy_query_begin(struct busy_query *query, struct answer *answer)
{
	struct selection *selection = &answer->selection;
	if (!selection_uses(selection, FILTER_KIND))
		selection->kinds = KINDS_BUSY;
	*query = (struct busy_query){
		.answer = answer,
		.whole_gpus = answer->request->busy->whole_gpus,
		.needs_records = selection->kinds != KINDS_BUSY ||
				 selection_uses(selection, FILTER_KERNEL) ||
				 selection_uses(selection, FILTER_CLASS) ||
				 selection_uses(selection, FILTER_RANGE) ||
				 selection_uses(selection, FILTER_SPAN),
	};
	if (selection->kinds & ~KINDS_BUSY)
		return failure_set(&answer->failure, -EINVAL,
				   "busy time is that of GPUs: --kind takes %s",
				   kinds_list(KINDS_BUSY, 0).text);
	return 0;
}

static int group_key_of(struct busy_query *query, const struct track *track,
			struct busy_group_key *process)
{
	struct catalog *catalog = &query->answer->catalog;
	const Kprof__Source *identity = track->source->stored.identity;
	*process = (struct busy_group_key){
		.gpu = track->device ? (const void *)track->device->canonical : track->source};
	if (query->whole_gpus)
		return 0;
	process->pid = identity->has_pid ? identity->pid : ~(uint64_t)track->key.source;
	process->uid = identity->uid;
	process->rank = identity->has_rank ? identity->rank : VALUE_UNKNOWN;
	int rc = catalog_intern_text(catalog, identity->host, &process->host);
	return rc == 0 ? catalog_intern_text(catalog, identity->job, &process->job) : rc;
}

static int join_group(struct busy_query *query, struct track *track)
{
	struct busy_group_key key;
	int rc = group_key_of(query, track, &key);
	if (rc < 0)
		return rc;
	struct busy_group *group;
	HASH_FIND(hh, query->groups, &key, sizeof(key), group);
	if (!group) {
		group = malloc(sizeof(*group));
		if (!group)
			return -ENOMEM;
		*group = (struct busy_group){.key = key, .wall = WINDOW_NONE};
		HASH_ADD(hh, query->groups, key, sizeof(key), group);
		if (!HASH_ADDED(group)) {
			free(group);
			return -ENOMEM;
		}
	}
	group->several_users |= group->tracks && group->tracks->source->stored.identity->uid !=
							 track->source->stored.identity->uid;
	track->group = group;
	track->next_in_group = group->tracks;
	group->tracks = track;
	return catalog_count_memory(&query->answer->catalog, sizeof(*track) + sizeof(*group));
}

int busy_query_find_track(struct busy_query *query, struct track_key key, struct track **out)
{
	struct catalog *catalog = &query->answer->catalog;
	HASH_FIND(hh, query->tracks, &key, sizeof(key), *out);
	if (*out)
		return 0;
	struct track found = {
		.key = key,
		.stored = {key.source, key.device, WINDOW_NONE, WINDOW_NONE, WINDOW_NONE},
		.unfolded_extent = WINDOW_NONE};
	int rc = catalog_source(catalog, key.source, &found.source);
	if (rc < 0 || !found.source->selected)
		return rc;
	rc = catalog_device(catalog, found.source, key.device, &found.device);
	if (rc < 0 || !catalog_device_selected(catalog, found.device))
		return rc;

	struct track *track = malloc(sizeof(*track));
	if (!track)
		return -ENOMEM;
	*track = found;
	HASH_ADD(hh, query->tracks, key, sizeof(key), track);
	if (!HASH_ADDED(track)) {
		free(track);
		return -ENOMEM;
	}
	*out = track;
	return join_group(query, track);
}

void busy_query_add_wall_time(const struct busy_query *query, const struct track *track,
			      uint64_t as_of_ns)
{
	struct coverage *coverage = &query->answer->coverage;
	struct busy_group *group = track->group;
	struct window life = window_hull(track->stored.extent, track->unfolded_extent);
	if (track->source->stored.connected && !track->source->stored.identity->imported)
		life.until_ns = MAX(life.until_ns + DELIVERY_NS, as_of_ns) - DELIVERY_NS;

	for (size_t i = 0; i < track->source->window_count; i++) {
		struct window window = track->source->windows[i];
		struct window wall = window_overlap(life, window);
		if (!window_is_empty(wall) ||
		    (window_is_empty(life) && window_holds(window, life.from_ns))) {
			group->wall = window_hull(group->wall, wall);
			coverage_count_source(coverage, track->source);
		}
		struct window left_out = window_overlap(track->stored.left_out, window);
		coverage_note_window(coverage, CAVEAT_BUSY_LEFT_OUT, left_out);
	}
}

/* A figure that a caveat calls too high is still capped at what is possible. */
static void fill_times(const struct busy_group *group, Kprof__Busy *busy)
{
	busy->from_ns = group->wall.from_ns;
	busy->to_ns = group->wall.until_ns;
	busy->busy_ns = MIN(group->ns[BUSY_ANY], window_length_ns(group->wall));
	busy->compute_ns = MIN(group->ns[BUSY_COMPUTE], busy->busy_ns);
	busy->communication_ns = MIN(group->ns[BUSY_COMMUNICATION], busy->busy_ns);
	busy->copy_ns = MIN(group->ns[BUSY_COPY], busy->busy_ns);
	uint64_t other_ns = MAX(group->ns[BUSY_COMPUTE_OR_COPY], busy->compute_ns);
	busy->exposed_communication_ns = busy->busy_ns - MIN(other_ns, busy->busy_ns);
}

static int send_group(const struct busy_query *query, const struct busy_group *group)
{
	const struct selection *selection = &query->answer->selection;
	bool by_name = selection_uses(selection, FILTER_KERNEL) ||
		       selection_uses(selection, FILTER_CLASS) ||
		       selection_uses(selection, FILTER_RANGE);
	if (group->wall.from_ns > group->wall.until_ns || (by_name && group->ns[BUSY_ANY] == 0))
		return 0;
	extent_merge(
		&query->answer->coverage.extent,
		(struct extent){group->wall.from_ns, group->wall.from_ns, group->wall.until_ns});

	const struct track *track = group->tracks;
	Kprof__Source source = KPROF__SOURCE__INIT;
	source.host = track->source->stored.identity->host;
	if (!track->device || !track->device->facts.uuid)
		source.job = track->source->stored.identity->job;
	if (!query->whole_gpus)
		source = *track->source->stored.identity;
	source.n_labels = 0;
	Kprof__Busy busy = KPROF__BUSY__INIT;
	busy.source = &source;
	busy.gpu = track->device ? (Kprof__Device *)&track->device->facts : NULL;
	fill_times(group, &busy);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_busy = 1;
	reply.busy = (Kprof__Busy *[]){&busy};
	return replies_add(&query->answer->replies, &reply);
}

static void group_free(struct busy_group *group)
{
	interval_set_release(&group->unfolded);
	free(group);
}

int busy_query_end(struct busy_query *query, int rc)
{
	for (struct busy_group *group = query->groups; rc == 0 && group; group = group->hh.next)
		rc = send_group(query, group);
	HASH_RELEASE(query->groups, group_free);
	HASH_RELEASE(query->tracks, free);
	return rc;
}
