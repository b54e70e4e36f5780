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
		.interval_ns = answer->request->busy->interval_ns,
		.needs_records = selection->kinds != KINDS_BUSY ||
				 selection_uses(selection, FILTER_KERNEL) ||
				 selection_uses(selection, FILTER_CLASS) ||
				 selection_uses(selection, FILTER_RANGE) ||
				 selection_uses(selection, FILTER_SPAN),
	};
	answer->coverage.loss_series.interval_ns = query->interval_ns;
	if (query->interval_ns && query->interval_ns != MINUTE_NS && query->interval_ns != HOUR_NS)
		return failure_set(&answer->failure, -EINVAL,
				   "busy time is kept by the minute and by the hour");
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
	if (rc == 0)
		rc = catalog_job(catalog, track->source);
	process->job = track->source->job_key;
	return rc;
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
		rc = CATALOG_ADD_ENTRY(&query->answer->catalog, query->groups, key, &key,
				       sizeof(key), &group);
		if (rc < 0)
			return rc;
		group->wall = WINDOW_NONE;
		group->interval_ns = query->interval_ns;
	}
	group->several_users |= group->tracks && group->tracks->source->stored.identity->uid !=
							 track->source->stored.identity->uid;
	track->group = group;
	track->next_in_group = group->tracks;
	group->tracks = track;
	return 0;
}

int busy_query_find_track(struct busy_query *query, struct track_key key, struct track **out)
{
	struct catalog *catalog = &query->answer->catalog;
	HASH_FIND(hh, query->tracks, &key, sizeof(key), *out);
	if (*out)
		return 0;
	struct known_source *source;
	int rc = catalog_source(catalog, key.source, &source);
	if (rc < 0 || !source->selected)
		return rc;
	const struct known_device *device;
	rc = catalog_device(catalog, source, key.device, &device);
	if (rc < 0 || !catalog_device_selected(catalog, device))
		return rc;

	rc = CATALOG_ADD_ENTRY(catalog, query->tracks, key, &key, sizeof(key), out);
	if (rc < 0)
		return rc;
	struct track *track = *out;
	track->stored =
		(struct busy_track){key.source, key.device, WINDOW_NONE, WINDOW_NONE, WINDOW_NONE};
	track->unfolded_extent = WINDOW_NONE;
	track->source = source;
	track->device = device;
	return join_group(query, track);
}

uint64_t busy_query_horizon_ns(const struct busy_query *query, const struct track *track)
{
	const struct selection *selection = &query->answer->selection;
	struct window life = window_hull(track->stored.extent, track->unfolded_extent);
	uint64_t horizon_ns = stored_source_horizon_ns(&track->source->stored);
	/* If all its records lie ahead, or the question is about the future, none is in the way. */
	if (life.from_ns >= horizon_ns || life.until_ns <= horizon_ns ||
	    selection->window.from_ns > selection->now_ns)
		return 0;
	return horizon_ns;
}

struct window busy_group_clip(const struct busy_group *group, struct window window)
{
	if (group->has_ahead)
		window.until_ns = MIN(window.until_ns, group->wall.until_ns);
	return window;
}

void busy_query_add_wall_time(const struct busy_query *query, const struct track *track,
			      uint64_t as_of_ns)
{
	struct coverage *coverage = &query->answer->coverage;
	struct busy_group *group = track->group;
	struct window life = window_hull(track->stored.extent, track->unfolded_extent);
	life.from_ns = MAX(life.from_ns, track->true_start_ns);
	uint64_t horizon_ns = busy_query_horizon_ns(query, track);
	if (horizon_ns) {
		struct window ahead = {horizon_ns, MIN(life.until_ns, LIMIT_TIME_NS - SECOND_NS)};
		coverage_note_window(coverage, CAVEAT_BUSY_AHEAD,
				     window_overlap(ahead, query->answer->selection.window));
		life.until_ns = MAX(life.from_ns, track->true_end_ns);
		group->has_ahead = true;
	}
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

static struct window period_around(uint64_t time_ns, uint64_t length_ns)
{
	uint64_t from_ns = time_ns - time_ns % length_ns;
	return (struct window){from_ns, from_ns + length_ns};
}

static struct busy_interval *find_interval(const struct busy_group *group, struct window period)
{
	struct busy_interval *interval;
	HASH_FIND(hh, group->intervals, &period, sizeof(period), interval);
	return interval;
}

struct window busy_group_interval_at(const struct busy_group *group, uint64_t time_ns)
{
	if (!group->interval_ns)
		return WINDOW_ALL;
	bool by_hour = find_interval(group, period_around(time_ns, HOUR_NS)) != NULL;
	return period_around(time_ns, by_hour ? HOUR_NS : group->interval_ns);
}

int busy_group_times_in(struct answer *answer, struct busy_group *group, struct window period,
			uint64_t **ns)
{
	*ns = group->ns;
	if (!group->interval_ns)
		return 0;
	period = window_hull(period, busy_group_interval_at(group, period.from_ns));
	struct busy_interval *interval = find_interval(group, period);
	int rc = interval ? 0
			  : CATALOG_ADD_ENTRY(&answer->catalog, group->intervals, period, &period,
					      sizeof(period), &interval);
	if (rc == 0)
		*ns = interval->ns;
	return rc;
}

/* A figure that a caveat calls too high is still capped at what is possible. */
static int send_times(const struct busy_query *query, Kprof__Busy *busy, struct window wall,
		      const uint64_t ns[BUSY_MEASURE_COUNT])
{
	busy->from_ns = wall.from_ns;
	busy->to_ns = wall.until_ns;
	busy->busy_ns = MIN(ns[BUSY_ANY], window_length_ns(wall));
	busy->compute_ns = MIN(ns[BUSY_COMPUTE], busy->busy_ns);
	busy->communication_ns = MIN(ns[BUSY_COMMUNICATION], busy->busy_ns);
	busy->copy_ns = MIN(ns[BUSY_COPY], busy->busy_ns);
	uint64_t other_ns = MAX(ns[BUSY_COMPUTE_OR_COPY], busy->compute_ns);
	busy->exposed_communication_ns = busy->busy_ns - MIN(other_ns, busy->busy_ns);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_busy = 1;
	reply.busy = &busy;
	return replies_add(&query->answer->replies, &reply);
}

static int send_intervals(const struct busy_query *query, const struct busy_group *group,
			  Kprof__Busy *busy)
{
	static const uint64_t idle[BUSY_MEASURE_COUNT];
	int rc = 0;
	for (uint64_t at_ns = group->wall.from_ns; rc == 0 && at_ns < group->wall.until_ns;) {
		struct window period = busy_group_interval_at(group, at_ns);
		const struct busy_interval *interval = find_interval(group, period);
		busy->has_interval_start_ns = window_length_ns(period) == query->interval_ns;
		busy->interval_start_ns = period.from_ns;
		coverage_note(&query->answer->coverage, CAVEAT_MINUTES_GONE,
			      !busy->has_interval_start_ns, period);
		rc = send_times(query, busy, window_overlap(group->wall, period),
				interval ? interval->ns : idle);
		at_ns = period.until_ns;
	}
	return rc;
}

static bool was_busy(const struct busy_group *group)
{
	bool busy = group->ns[BUSY_ANY] > 0;
	for (const struct busy_interval *each = group->intervals; each; each = each->hh.next)
		busy |= each->ns[BUSY_ANY] > 0;
	return busy;
}

static int send_group(const struct busy_query *query, const struct busy_group *group)
{
	const struct selection *selection = &query->answer->selection;
	bool by_name = selection_uses(selection, FILTER_KERNEL) ||
		       selection_uses(selection, FILTER_CLASS) ||
		       selection_uses(selection, FILTER_RANGE);
	if (group->wall.from_ns > group->wall.until_ns || (by_name && !was_busy(group)))
		return 0;
	extent_merge(
		&query->answer->coverage.extent,
		(struct extent){group->wall.from_ns, group->wall.from_ns, group->wall.until_ns});

	const struct track *track = group->tracks;
	Kprof__Source source = KPROF__SOURCE__INIT;
	source.host = track->source->stored.identity->host;
	if (!query->whole_gpus)
		source = *track->source->stored.identity;
	struct job_labels labels;
	if (!query->whole_gpus || !track->device || !track->device->facts.uuid)
		job_set_in_source(&source, job_of_source(track->source->stored.identity), &labels);
	Kprof__Busy busy = KPROF__BUSY__INIT;
	busy.source = &source;
	busy.gpu = track->device ? (Kprof__Device *)&track->device->facts : NULL;
	return query->interval_ns ? send_intervals(query, group, &busy)
				  : send_times(query, &busy, group->wall, group->ns);
}

static void group_free(struct busy_group *group)
{
	interval_set_release(&group->unfolded);
	HASH_RELEASE(group->intervals, free);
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
