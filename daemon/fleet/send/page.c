#include "daemon/fleet/send/page.h"

#include <errno.h>

#include "daemon/fleet/schema/fleet_tables.h"
#include "daemon/names/short_name.h"
#include "daemon/query/answer/replies.h"
#include "daemon/query/select/selection.h"
#include "daemon/query/source_status.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"

#define PAGE_BYTES (4U << 20)
/* ClickHouse refuses an insert into more than 100. */
#define PAGE_MAX_PARTITIONS 32
#define MAX_NAMES 65536
/* A source's older gaps are sent as one. */
#define MAX_GAPS 1024

/* The columns, in the order in which this file writes them. */
static const char *const tables[PAGE_TABLE_COUNT] = {
	[PAGE_SOURCES] = "kprof.sources (node, source, era, version, uid, host, job, rank, pid,"
			 " labels, gpu_uuids, gpu_indexes, sent_ns, connected, finished,"
			 " life_from_ns, life_until_ns,"
			 " reach_from_ns, reach_until_ns, gap_states, gap_reasons, gap_windows,"
			 " track_devices, track_windows, status)",
	[PAGE_NAMES] = "kprof.names (node, era, kernel, uid, kernel_id, kind, category, name,"
		       " raw_name, short_name, base_name, class, version)",
	[PAGE_PERIODS] = "kprof.periods (node, source, hourly, start_ns, period, version,"
			 " arrival_ns, first_ns, until_ns, lacks_minutes, damaged, losses)",
	[PAGE_ROLLUPS] =
		"kprof.rollups (node, source, hourly, start_ns, kind, kernel, class, base,"
		" born, version, uid, host, job, rank, pid, device, gpu, gpu_uuid,"
		" gpu_index, gpu_name, first_ns, last_ns, end_ns, records, total_ns, min_ns,"
		" max_ns, self_records, self_ns, bytes_records, bytes, m2, buckets,"
		" bucket_counts, metric_ids, metric_names, metric_counts, metric_sums)",
	[PAGE_BUSY] = "kprof.busy (node, source, hourly, start_ns, period, device, version,"
		      " first_ns, last_ns, doubtful, busy_ns, share_sources, share_other_users,"
		      " share_ns)",
};

struct fleet_page_name {
	struct name_key {
		int64_t id;
		uint64_t uid;
		uint64_t era;
	} key;
	uint64_t kernel;
	uint64_t base;
	enum kernel_class class;
	UT_hash_handle hh;
};

struct filling {
	struct fleet_page *page;
	struct snapshot *snapshot;
	struct fleet_page_walk *walk;
	struct outbox_facts facts;
	/* The one whose rows are being written. */
	struct stored_source source;
	uint64_t source_key;
	size_t source_count;
	int64_t sources[PAGE_MAX_RECEIPTS];
	size_t partition_count;
	uint64_t partitions[PAGE_MAX_PARTITIONS];
	struct fleet_page_name *name;
};

static uint64_t hash_of(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static bool has_all_its_bytes(const struct fleet_page *page)
{
	size_t bytes = 0;
	for (int table = 0; table < PAGE_TABLE_COUNT; table++)
		bytes += page->rows[table].length;
	return bytes >= PAGE_BYTES;
}

/* A period brings its source along, so it takes two of each. */
static bool is_full(const struct filling *filling)
{
	return has_all_its_bytes(filling->page) ||
	       filling->page->receipts.count + 2 > PAGE_MAX_RECEIPTS ||
	       filling->source_count == PAGE_MAX_RECEIPTS ||
	       filling->partition_count + 2 > PAGE_MAX_PARTITIONS;
}

static void note_partition(struct filling *filling, uint64_t time_ns, uint64_t length_ns)
{
	uint64_t partition = time_ns - time_ns % length_ns + (length_ns == FLEET_ERA_NS);
	for (size_t i = 0; i < filling->partition_count; i++)
		if (filling->partitions[i] == partition)
			return;
	filling->partitions[filling->partition_count++] = partition;
}

static void add_owner(const struct filling *filling, struct buffer *rows)
{
	row_add_number(rows, filling->facts.node);
	row_add_number(rows, filling->source_key);
}

static void add_identity(struct buffer *rows, const Kprof__Source *identity)
{
	row_add_number(rows, identity->uid);
	row_add_text(rows, identity->host);
	row_add_text(rows, identity->job);
	row_add_number(rows, identity->has_rank ? identity->rank : VALUE_UNKNOWN);
	row_add_number(rows, identity->has_pid ? identity->pid : VALUE_UNKNOWN);
}

/* Arrays that grow side by side, until their length is known. */
struct lists {
	size_t count;
	struct buffer of[3];
};

static void add_lists(struct buffer *rows, struct lists *lists, size_t list_count)
{
	for (size_t i = 0; i < list_count; i++) {
		buffer_append_varint(rows, lists->count);
		if (lists->of[i].length)
			buffer_append(rows, lists->of[i].data, lists->of[i].length);
		rows->failed |= lists->of[i].failed;
		buffer_release(&lists->of[i]);
	}
}

/* What is gathered of a source before its row can be written. */
struct history {
	struct window life;
	/* All times that it has something to say about. */
	struct window reach;
	struct lists gaps;
	struct window older_gaps;
	struct lists tracks;
};

static int take_hour(void *context, const struct period *hour)
{
	struct history *history = context;
	history->reach = window_hull(history->reach, hour->window);
	return 0;
}

static void list_gap(struct lists *gaps, const struct gap *gap)
{
	gaps->count++;
	row_add_byte(&gaps->of[0], gap->state);
	row_add_text(&gaps->of[1], gap->reason);
	row_add_numbers(&gaps->of[2], (uint64_t[]){gap->from_ns, gap->to_ns}, 2);
}

static int take_gap(void *context, const struct gap *gap)
{
	struct history *history = context;
	struct window window = gap_window(gap, history->life);
	history->reach = window_hull(history->reach, window);
	if (history->gaps.count < MAX_GAPS)
		list_gap(&history->gaps, gap);
	else
		history->older_gaps = window_hull(history->older_gaps, window);
	return 0;
}

static int take_track(void *context, const struct busy_track *track)
{
	struct lists *tracks = &((struct history *)context)->tracks;
	const uint64_t windows[] = {track->extent.from_ns, track->extent.until_ns,
				    track->left_out.from_ns, track->left_out.until_ns};
	tracks->count++;
	row_add_number(&tracks->of[0], track->device);
	row_add_numbers(&tracks->of[1], windows, ARRAY_LENGTH(windows));
	return 0;
}

static int read_history(const struct filling *filling, struct history *history)
{
	struct snapshot *snapshot = filling->snapshot;
	int64_t id = filling->source.id;
	struct window life = stored_source_life(&filling->source);
	*history = (struct history){.life = life, .reach = life, .older_gaps = WINDOW_NONE};
	int rc = snapshot_each_hour(snapshot, id, WINDOW_ALL, take_hour, history);
	if (rc == 0)
		rc = snapshot_each_gap_of(snapshot, id, take_gap, history);
	if (!window_is_empty(history->older_gaps))
		list_gap(&history->gaps,
			 &(struct gap){id, KPROF__TRACING_STATE__STATE_PARTIAL,
				       "it had more gaps than the fleet lists",
				       history->older_gaps.from_ns, history->older_gaps.until_ns});
	return rc == 0 ? outbox_each_track(snapshot, id, take_track, history) : rc;
}

static void add_labels(struct buffer *rows, const Kprof__Source *identity)
{
	buffer_append_varint(rows, identity->n_labels);
	for (size_t i = 0; i < identity->n_labels; i++) {
		const Kprof__Label *label = identity->labels[i];
		buffer_append_varint(rows, strlen(label->key) + 1 + strlen(label->value));
		sql_add(rows, "%s=%s", label->key, label->value);
	}
}

static void add_gpus(struct buffer *rows, const struct stored_source *source)
{
	struct lists gpus = {.count = source->device_count};
	for (size_t i = 0; i < source->device_count; i++) {
		const Kprof__Device *device = source->devices[i];
		row_add_text(&gpus.of[0], device->uuid);
		row_add_number(&gpus.of[1], device->has_index ? device->index : VALUE_UNKNOWN);
	}
	add_lists(rows, &gpus, 2);
}

static int add_status(struct filling *filling, struct buffer *rows)
{
	struct source_status status;
	int rc = source_status_read(filling->snapshot, &filling->source, &status);
	/*
	 * A daemon of release 0.1.0 that answers from this row may change the state's name, and
	 * would pass on the old code beside it.
	 */
	status.message.has_state_code = false;
	buffer_append_varint(rows, kprof__source_status__get_packed_size(&status.message));
	replies_pack(rows, &status.message.base);
	source_status_release(&status);
	return rc;
}

static int add_source(struct filling *filling)
{
	const struct stored_source *source = &filling->source;
	struct fleet_page *page = filling->page;
	struct buffer *rows = &page->rows[PAGE_SOURCES];
	struct history history;
	int rc = read_history(filling, &history);
	int64_t version = outbox_source_version(filling->snapshot, source->id);
	add_owner(filling, rows);
	row_add_number(rows, source->hello_ns / FLEET_ERA_NS);
	/* A fold changes its tracks, but not its version. */
	row_add_number(rows, (uint64_t)(version + filling->facts.change));
	add_identity(rows, source->identity);
	add_labels(rows, source->identity);
	add_gpus(rows, source);
	row_add_number(rows, clock_wall_ns());
	row_add_byte(rows, source->connected);
	row_add_byte(rows, source->finished);
	row_add_number(rows, history.life.from_ns);
	row_add_number(rows, source->connected ? clock_wall_ns() : history.life.until_ns);
	row_add_number(rows, history.reach.from_ns);
	row_add_number(rows, history.reach.until_ns);
	add_lists(rows, &history.gaps, 3);
	add_lists(rows, &history.tracks, 2);

	note_partition(filling, source->hello_ns, FLEET_ERA_NS);
	/* One that is connected is sent each time, and so is known to be connected still. */
	if (!source->connected)
		page->receipts.items[page->receipts.count++] = (struct outbox_receipt){
			.item = OUTBOX_SOURCE, .id = source->id, .version = version};
	return rc == 0 ? add_status(filling, rows) : rc;
}

/* Makes it the source whose rows follow, and adds its own row once. -ENOENT: it was cleared. */
static int turn_to_source(struct filling *filling, int64_t id)
{
	if (filling->source.identity && filling->source.id == id)
		return 0;
	stored_source_release(&filling->source);
	filling->source_key = outbox_source_key(filling->snapshot, filling->facts.node, id);
	int rc = snapshot_source(filling->snapshot, id, &filling->source);
	for (size_t i = 0; i < filling->source_count; i++)
		if (filling->sources[i] == id)
			return rc;
	filling->sources[filling->source_count++] = id;
	return rc == 0 ? add_source(filling) : rc;
}

static int add_name(void *context, const struct stored_name *name)
{
	struct filling *filling = context;
	struct fleet_page_name *known = filling->name;
	char *shorter = selection_short_name_of(name);
	char *base =
		name->kind == KPROF__KIND__KIND_KERNEL ? base_name(name->name) : strdup(name->name);
	struct buffer *rows = &filling->page->rows[PAGE_NAMES];
	rows->failed |= !shorter || !base;
	known->kernel = hash_of(name->category ? name->category : "", name->hash + name->kind);
	known->base = base ? hash_of(base, 0) : 0;
	known->class = selection_class_of(name);

	row_add_number(rows, filling->facts.node);
	row_add_number(rows, known->key.era);
	row_add_number(rows, known->kernel);
	row_add_number(rows, known->key.uid);
	row_add_number(rows, name->hash);
	row_add_byte(rows, name->kind);
	const char *texts[] = {name->category, name->name, name->raw,
			       shorter,        base,       kernel_class_name(known->class)};
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		row_add_text(rows, texts[i]);
	/* So that the row with the mangled name is the one that stays. */
	row_add_byte(rows, name->raw != NULL);
	free(shorter);
	free(base);
	return 0;
}

static int turn_to_name(struct filling *filling, int64_t id)
{
	struct name_key key = {id, filling->source.identity->uid,
			       filling->walk->open.period.window.from_ns / FLEET_ERA_NS};
	HASH_FIND(hh, filling->page->names, &key, sizeof(key), filling->name);
	if (filling->name)
		return 0;
	struct fleet_page_name *name = calloc(1, sizeof(*name));
	if (!name)
		return -ENOMEM;
	name->key = key;
	HASH_ADD(hh, filling->page->names, key, sizeof(key), name);
	if (!HASH_ADDED(name)) {
		free(name);
		return -ENOMEM;
	}
	filling->name = name;
	snapshot_view_names_as(filling->snapshot, filling->source.identity->uid);
	return snapshot_each_name(filling->snapshot, id, add_name, filling);
}

static void add_period_key(const struct filling *filling, struct buffer *rows)
{
	add_owner(filling, rows);
	row_add_byte(rows, filling->walk->open.hourly);
	row_add_number(rows, filling->walk->open.period.window.from_ns);
}

static void add_device(const struct filling *filling, struct buffer *rows, uint64_t ordinal)
{
	Kprof__Device facts = KPROF__DEVICE__INIT;
	uint64_t gpu = 0;
	if (ordinal != VALUE_UNKNOWN) {
		facts = stored_source_device(&filling->source, (uint32_t)ordinal);
		gpu = facts.uuid ? hash_of(facts.uuid, 0) : filling->source_key + ordinal;
	}
	row_add_number(rows, ordinal);
	row_add_number(rows, gpu);
	row_add_text(rows, facts.uuid);
	row_add_number(rows, facts.has_index ? facts.index : VALUE_UNKNOWN);
	row_add_text(rows, facts.name);
}

static void add_histogram(struct buffer *rows, const struct histogram *histogram)
{
	size_t used = 0;
	for (unsigned i = 0; i < histogram->length; i++)
		used += histogram->counts[i] != 0;
	buffer_append_varint(rows, used);
	for (unsigned i = 0; i < histogram->length; i++)
		if (histogram->counts[i])
			buffer_append(rows, &(uint16_t){(uint16_t)(histogram->first + i)}, 2);
	buffer_append_varint(rows, used);
	for (unsigned i = 0; i < histogram->length; i++)
		if (histogram->counts[i])
			row_add_number(rows, histogram->counts[i]);
}

static void add_statistics(struct buffer *rows, const struct rollup *rollup)
{
	const struct stats *stats = &rollup->stats;
	const uint64_t numbers[] = {
		rollup->extent.first_ns,
		rollup->extent.last_ns,
		rollup->extent.end_ns,
		stats->count,
		stats->total_ns,
		stats->min_ns,
		stats->max_ns,
		stats->self_count,
		stats->self_ns,
		stats->bytes_count,
		stats->bytes,
	};
	buffer_append(rows, numbers, sizeof(numbers));
	row_add_real(rows, stats->m2);
	add_histogram(rows, &stats->histogram);

	buffer_append_varint(rows, stats->metric_count);
	for (size_t i = 0; i < stats->metric_count; i++)
		row_add_number(rows, hash_of(stats->metrics[i].name, 0));
	struct lists metrics = {.count = stats->metric_count};
	for (size_t i = 0; i < stats->metric_count; i++) {
		row_add_text(&metrics.of[0], stats->metrics[i].name);
		row_add_number(&metrics.of[1], stats->metrics[i].count);
		row_add_real(&metrics.of[2], stats->metrics[i].sum);
	}
	add_lists(rows, &metrics, 3);
}

/* The fleet is told of a damaged rollup through its period. */
static int pass_over_damage(struct filling *filling, int rc)
{
	filling->walk->open.receipt.unreadable += rc == -EBADMSG;
	return rc == -EBADMSG ? 0 : rc;
}

static int add_rollup(void *context, const struct unsent_rollup *unsent)
{
	struct filling *filling = context;
	struct buffer *rows = &filling->page->rows[PAGE_ROLLUPS];
	struct rollup rollup;
	int rc = rollup_decode(unsent->encoded, filling->walk->open.period.window.from_ns, &rollup);
	if (rc == 0)
		rc = turn_to_name(filling, unsent->key.name);
	if (rc == 0) {
		add_period_key(filling, rows);
		row_add_byte(rows, (unsigned)unsent->key.kind);
		row_add_number(rows, filling->name->kernel);
		row_add_text(rows, kernel_class_name(filling->name->class));
		row_add_number(rows, filling->name->base);
		row_add_number(rows, (uint64_t)unsent->born);
		row_add_number(rows, (uint64_t)unsent->change);
		add_identity(rows, filling->source.identity);
		add_device(filling, rows, (uint64_t)unsent->key.device);
		add_statistics(rows, &rollup);
	}
	rollup_release(&rollup);
	filling->walk->after_rollup = unsent->key;
	rc = pass_over_damage(filling, rc);
	return rc < 0 ? rc : has_all_its_bytes(filling->page);
}

static void add_busy_times(const struct filling *filling, struct buffer *rows,
			   const struct busy_rollup *rollup)
{
	row_add_number(rows, rollup->extent.from_ns);
	row_add_number(rows, rollup->extent.until_ns - !window_is_empty(rollup->extent));
	row_add_byte(rows, rollup->may_overcount);
	row_add_numbers(rows, rollup->ns, BUSY_MEASURE_COUNT);
	struct lists shares = {.count = rollup->overlap_count};
	for (size_t i = 0; i < rollup->overlap_count; i++) {
		const struct busy_overlap *share = &rollup->overlaps[i];
		row_add_number(
			&shares.of[0],
			outbox_source_key(filling->snapshot, filling->facts.node, share->source));
		row_add_byte(&shares.of[1], share->other_user);
		row_add_numbers(&shares.of[2], share->ns, BUSY_MEASURE_COUNT);
	}
	add_lists(rows, &shares, 3);
}

static int add_busy(void *context, const struct unsent_rollup *unsent)
{
	struct filling *filling = context;
	const struct unsent_period *period = &filling->walk->open;
	struct buffer *rows = &filling->page->rows[PAGE_BUSY];
	struct busy_rollup rollup;
	int rc = busy_rollup_decode(unsent->encoded, period->period.window.from_ns, &rollup);
	if (rc == 0) {
		add_period_key(filling, rows);
		row_add_number(rows, (uint64_t)period->receipt.id);
		row_add_number(rows, (uint64_t)unsent->key.device);
		row_add_number(rows, (uint64_t)unsent->change);
		add_busy_times(filling, rows, &rollup);
	}
	busy_rollup_release(&rollup);
	return pass_over_damage(filling, rc);
}

static void add_period(struct filling *filling)
{
	const struct unsent_period *unsent = &filling->walk->open;
	struct buffer *rows = &filling->page->rows[PAGE_PERIODS];
	add_period_key(filling, rows);
	row_add_number(rows, (uint64_t)unsent->receipt.id);
	row_add_number(rows, (uint64_t)unsent->receipt.version);
	row_add_number(rows, unsent->arrival_ns);
	row_add_number(rows, unsent->period.occupied.from_ns);
	row_add_number(rows, unsent->period.occupied.until_ns);
	row_add_byte(rows, unsent->lacks_minutes);
	row_add_number(rows, unsent->period.damaged + unsent->receipt.unreadable);
	row_add_numbers(rows, unsent->period.losses, LOSS_CAUSE_COUNT);
}

/* Its receipt is that of when it was opened, so what has changed since is sent again. */
static int continue_period(struct filling *filling)
{
	struct fleet_page *page = filling->page;
	struct unsent_period *open = &filling->walk->open;
	note_partition(filling, open->period.window.from_ns,
		       open->hourly ? FLEET_ERA_NS : FLEET_MINUTES_PARTITION_NS);
	int rc = turn_to_source(filling, open->period.source);
	if (rc == 0)
		rc = outbox_each_rollup(filling->snapshot, open, filling->walk->after_rollup,
					add_rollup, filling);
	if (rc == 0 && has_all_its_bytes(page))
		return 0;
	if (rc == 0)
		rc = outbox_each_busy_rollup(filling->snapshot, open, add_busy, filling);
	if (rc == 0) {
		add_period(filling);
		page->receipts.items[page->receipts.count++] = open->receipt;
	}
	open->receipt.id = 0;
	return rc;
}

static int fill_step(struct filling *filling)
{
	struct fleet_page_walk *walk = filling->walk;
	if (walk->open.receipt.id)
		return continue_period(filling);
	int64_t source = outbox_next_source(filling->snapshot, walk->after_source);
	if (source) {
		walk->after_source = source;
		return turn_to_source(filling, source);
	}
	walk->ended = !outbox_next_period(filling->snapshot, walk->after_period, &walk->open) ||
		      walk->open.receipt.id > walk->last_period;
	walk->after_period = walk->open.receipt.id;
	walk->after_rollup = ROLLUP_KEY_START;
	return 0;
}

int fleet_page_fill(struct fleet_page *page, struct snapshot *snapshot,
		    struct fleet_page_walk *walk)
{
	if (HASH_COUNT(page->names) >= MAX_NAMES)
		HASH_RELEASE(page->names, free);
	page->receipts.count = 0;
	struct filling filling = {.page = page, .snapshot = snapshot, .walk = walk};
	int rc = outbox_read_facts(snapshot, &filling.facts);
	while ((rc == 0 || rc == -ENOENT) && !walk->ended && !is_full(&filling))
		rc = fill_step(&filling);
	stored_source_release(&filling.source);
	return rc == -ENOENT ? 0 : rc;
}

int fleet_page_send(struct fleet_page *page, struct clickhouse *server)
{
	int rc = 0;
	for (int table = 0; rc == 0 && table < PAGE_TABLE_COUNT; table++)
		rc = clickhouse_insert(server, tables[table], &page->rows[table]);
	return rc;
}

void fleet_page_release(struct fleet_page *page)
{
	for (int table = 0; table < PAGE_TABLE_COUNT; table++)
		buffer_release(&page->rows[table]);
	HASH_RELEASE(page->names, free);
	page->receipts.count = 0;
}
