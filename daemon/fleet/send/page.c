/*
 * Turns the store's outbox into rows of the fleet's tables, one bounded page at a time.
 *
 * A walk goes through the sources that have changed, and then through the periods (minutes and
 * hours) that have. A period brings along the rows that it refers to:
 *
 *     period -> its source's row, once in each page
 *            -> each unsent rollup -> its name's row, unless an earlier page had that
 *            -> each unsent busy rollup
 *            -> its own row, and a receipt
 *
 * The receipts go back to the store once ClickHouse has the page, and only then are those items no
 * longer unsent. A period that does not fit stays open in the walk, and continues in the next page.
 */
#include "daemon/fleet/send/page.h"

#include <errno.h>

#include "daemon/fleet/schema/fleet_tables.h"
#include "daemon/names/short_name.h"
#include "daemon/query/answer/replies.h"
#include "daemon/query/select/selection.h"
#include "daemon/query/status/source_status.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"

#define PAGE_BYTES (4U << 20)
/* ClickHouse refuses an insert into more than 100. */
#define PAGE_MAX_PARTITIONS 32
#define MAX_NAMES 65536
/* A source's older gaps are sent as one. */
#define MAX_GAPS 1024

static const char *const tables[PAGE_TABLE_COUNT] = {
	[PAGE_SOURCES] = "kprof.sources", [PAGE_NAMES] = "kprof.names",
	[PAGE_PERIODS] = "kprof.periods", [PAGE_ROLLUPS] = "kprof.rollups",
	[PAGE_BUSY] = "kprof.busy",
};

struct fleet_page_name {
	struct name_key {
		int64_t id;
		uint64_t uid;
		uint64_t era;
	} key;
	/* The store has lost its text, under which the fleet may have its rollups already. */
	bool lost;
	uint64_t kernel;
	uint64_t base;
	enum kernel_class class;
	UT_hash_handle hh;
};

struct page_builder {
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
		bytes += page->rows[table].values.length;
	return bytes >= PAGE_BYTES;
}

/* A period brings its source along, so it takes two of each. */
static bool is_full(const struct page_builder *builder)
{
	return has_all_its_bytes(builder->page) ||
	       builder->page->receipts.count + 2 > PAGE_MAX_RECEIPTS ||
	       builder->source_count == PAGE_MAX_RECEIPTS ||
	       builder->partition_count + 2 > PAGE_MAX_PARTITIONS;
}

static void note_partition(struct page_builder *builder, uint64_t time_ns, uint64_t length_ns)
{
	uint64_t partition = time_ns - time_ns % length_ns + (length_ns == FLEET_ERA_NS);
	for (size_t i = 0; i < builder->partition_count; i++)
		if (builder->partitions[i] == partition)
			return;
	builder->partitions[builder->partition_count++] = partition;
}

static void add_owner(const struct page_builder *builder, struct insert *rows)
{
	insert_number(rows, "node", builder->facts.node);
	insert_number(rows, "source", builder->source_key);
}

static void add_identity(struct insert *rows, const Kprof__Source *identity)
{
	insert_number(rows, "uid", identity->uid);
	insert_text(rows, "host", identity->host);
	insert_text(rows, "job", identity->job);
	insert_number(rows, "rank", identity->has_rank ? identity->rank : VALUE_UNKNOWN);
	insert_number(rows, "pid", identity->has_pid ? identity->pid : VALUE_UNKNOWN);
}

/* The items of the arrays that describe a source's gaps, as RowBinary. */
struct gap_arrays {
	size_t count;
	struct buffer states;
	struct buffer reasons;
	struct buffer windows;
};

/* What is gathered of a source before its row can be written. */
struct history {
	struct window life;
	/* All times that it has something to say about. */
	struct window reach;
	struct gap_arrays gaps;
	struct window older_gaps;
	size_t track_count;
	struct buffer track_devices;
	struct buffer track_windows;
};

static int take_hour(void *context, const struct period *hour)
{
	struct history *history = context;
	history->reach = window_hull(history->reach, hour->window);
	return 0;
}

static void list_gap(struct gap_arrays *gaps, const struct gap *gap)
{
	gaps->count++;
	row_add_byte(&gaps->states, gap->state);
	row_add_text(&gaps->reasons, gap->reason);
	row_add_numbers(&gaps->windows, (uint64_t[]){gap->from_ns, gap->to_ns}, 2);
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
	struct history *history = context;
	const uint64_t windows[] = {track->extent.from_ns, track->extent.until_ns,
				    track->left_out.from_ns, track->left_out.until_ns};
	history->track_count++;
	row_add_number(&history->track_devices, track->device);
	row_add_numbers(&history->track_windows, windows, ARRAY_LENGTH(windows));
	return 0;
}

static int read_history(const struct page_builder *builder, struct history *history)
{
	struct snapshot *snapshot = builder->snapshot;
	int64_t id = builder->source.id;
	struct window life = stored_source_life(&builder->source);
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

static void add_labels(struct insert *rows, const Kprof__Source *identity)
{
	struct buffer *values = insert_column(rows, "labels");
	buffer_append_varint(values, identity->n_labels);
	for (size_t i = 0; i < identity->n_labels; i++) {
		const Kprof__Label *label = identity->labels[i];
		buffer_append_varint(values, strlen(label->key) + 1 + strlen(label->value));
		sql_add(values, "%s=%s", label->key, label->value);
	}
}

static void add_gpus(struct insert *rows, const struct stored_source *source)
{
	struct buffer uuids = {0}, indexes = {0};
	for (size_t i = 0; i < source->device_count; i++) {
		const Kprof__Device *device = source->devices[i];
		row_add_text(&uuids, device->uuid);
		row_add_number(&indexes, device->has_index ? device->index : VALUE_UNKNOWN);
	}
	insert_array(rows, "gpu_uuids", source->device_count, &uuids);
	insert_array(rows, "gpu_indexes", source->device_count, &indexes);
}

static int add_status(struct page_builder *builder, struct insert *rows)
{
	struct source_status status;
	int rc = source_status_read(builder->snapshot, &builder->source, &status);
	/*
	 * A daemon of release 0.1.0 that answers from this row may change the state's name, and
	 * would pass on the old code beside it.
	 */
	status.message.has_state_code = false;
	struct buffer *values = insert_column(rows, "status");
	buffer_append_varint(values, kprof__source_status__get_packed_size(&status.message));
	replies_pack(values, &status.message.base);
	source_status_release(&status);
	return rc;
}

static int add_source(struct page_builder *builder)
{
	const struct stored_source *source = &builder->source;
	struct fleet_page *page = builder->page;
	struct insert *rows = &page->rows[PAGE_SOURCES];
	struct history history;
	int rc = read_history(builder, &history);
	int64_t version = outbox_source_version(builder->snapshot, source->id);
	add_owner(builder, rows);
	insert_number(rows, "era", source->hello_ns / FLEET_ERA_NS);
	/* A fold changes its tracks, but not its version. */
	insert_number(rows, "version", (uint64_t)(version + builder->facts.change));
	add_identity(rows, source->identity);
	add_labels(rows, source->identity);
	add_gpus(rows, source);
	insert_number(rows, "sent_ns", clock_wall_ns());
	insert_byte(rows, "connected", source->connected);
	insert_byte(rows, "finished", source->finished);
	insert_number(rows, "life_from_ns", history.life.from_ns);
	insert_number(rows, "life_until_ns",
		      source->connected ? clock_wall_ns() : history.life.until_ns);
	insert_number(rows, "reach_from_ns", history.reach.from_ns);
	insert_number(rows, "reach_until_ns", history.reach.until_ns);
	insert_array(rows, "gap_states", history.gaps.count, &history.gaps.states);
	insert_array(rows, "gap_reasons", history.gaps.count, &history.gaps.reasons);
	insert_array(rows, "gap_windows", history.gaps.count, &history.gaps.windows);
	insert_array(rows, "track_devices", history.track_count, &history.track_devices);
	insert_array(rows, "track_windows", history.track_count, &history.track_windows);
	if (rc == 0)
		rc = add_status(builder, rows);
	insert_end_row(rows);

	note_partition(builder, source->hello_ns, FLEET_ERA_NS);
	/* One that is connected is sent each time, and so is known to be connected still. */
	if (!source->connected)
		page->receipts.items[page->receipts.count++] = (struct outbox_receipt){
			.item = OUTBOX_SOURCE, .id = source->id, .version = version};
	return rc;
}

/* Makes it the source whose rows follow, and adds its own row once. -ENOENT: it was cleared. */
static int switch_to_source(struct page_builder *builder, int64_t id)
{
	if (builder->source.identity && builder->source.id == id)
		return 0;
	stored_source_release(&builder->source);
	builder->source_key = outbox_source_key(builder->snapshot, builder->facts.node, id);
	int rc = snapshot_source(builder->snapshot, id, &builder->source);
	for (size_t i = 0; i < builder->source_count; i++)
		if (builder->sources[i] == id)
			return rc;
	builder->sources[builder->source_count++] = id;
	return rc == 0 ? add_source(builder) : rc;
}

static int add_name(void *context, const struct stored_name *name)
{
	struct page_builder *builder = context;
	struct fleet_page_name *known = builder->name;
	known->lost = strncmp(name->name, ROWS_LOST_NAME, strlen(ROWS_LOST_NAME)) == 0;
	if (known->lost)
		return 0;
	char *shorter = selection_short_name_of(name);
	char *base =
		name->kind == KPROF__KIND__KIND_KERNEL ? base_name(name->name) : strdup(name->name);
	struct insert *rows = &builder->page->rows[PAGE_NAMES];
	rows->values.failed |= !shorter || !base;
	known->kernel = hash_of(name->category ? name->category : "", name->hash + name->kind);
	known->base = base ? hash_of(base, 0) : 0;
	known->class = selection_class_of(name);

	insert_number(rows, "node", builder->facts.node);
	insert_number(rows, "era", known->key.era);
	insert_number(rows, "kernel", known->kernel);
	insert_number(rows, "uid", known->key.uid);
	insert_number(rows, "kernel_id", name->hash);
	insert_byte(rows, "kind", name->kind);
	insert_text(rows, "category", name->category);
	insert_text(rows, "name", name->name);
	insert_text(rows, "raw_name", name->raw);
	insert_text(rows, "short_name", shorter);
	insert_text(rows, "base_name", base);
	insert_text(rows, "class", kernel_class_name(known->class));
	/* So that the row with the mangled name is the one that stays. */
	insert_byte(rows, "version", name->raw != NULL);
	insert_end_row(rows);
	free(shorter);
	free(base);
	return 0;
}

static int switch_to_name(struct page_builder *builder, int64_t id)
{
	struct name_key key = {id, builder->source.identity->uid,
			       builder->walk->open.period.window.from_ns / FLEET_ERA_NS};
	HASH_FIND(hh, builder->page->names, &key, sizeof(key), builder->name);
	if (builder->name)
		return 0;
	struct fleet_page_name *name = calloc(1, sizeof(*name));
	if (!name)
		return -ENOMEM;
	name->key = key;
	HASH_ADD(hh, builder->page->names, key, sizeof(key), name);
	if (!HASH_ADDED(name)) {
		free(name);
		return -ENOMEM;
	}
	builder->name = name;
	snapshot_view_names_as(builder->snapshot, builder->source.identity->uid);
	return snapshot_each_name(builder->snapshot, id, add_name, builder);
}

static void add_period_key(const struct page_builder *builder, struct insert *rows)
{
	add_owner(builder, rows);
	insert_byte(rows, "hourly", builder->walk->open.hourly);
	insert_number(rows, "start_ns", builder->walk->open.period.window.from_ns);
}

static void add_device(const struct page_builder *builder, struct insert *rows, uint64_t ordinal)
{
	Kprof__Device facts = KPROF__DEVICE__INIT;
	uint64_t gpu = 0;
	if (ordinal != VALUE_UNKNOWN) {
		facts = stored_source_device(&builder->source, (uint32_t)ordinal);
		gpu = facts.uuid ? hash_of(facts.uuid, 0) : builder->source_key + ordinal;
	}
	insert_number(rows, "device", ordinal);
	insert_number(rows, "gpu", gpu);
	insert_text(rows, "gpu_uuid", facts.uuid);
	insert_number(rows, "gpu_index", facts.has_index ? facts.index : VALUE_UNKNOWN);
	insert_text(rows, "gpu_name", facts.name);
}

static void add_histogram(struct insert *rows, const struct histogram *histogram)
{
	size_t used = 0;
	struct buffer buckets = {0}, counts = {0};
	for (unsigned i = 0; i < histogram->length; i++) {
		if (histogram->counts[i] == 0)
			continue;
		used++;
		buffer_append(&buckets, &(uint16_t){(uint16_t)(histogram->first + i)}, 2);
		row_add_number(&counts, histogram->counts[i]);
	}
	insert_array(rows, "buckets", used, &buckets);
	insert_array(rows, "bucket_counts", used, &counts);
}

static void add_statistics(struct insert *rows, const struct rollup *rollup)
{
	const struct stats *stats = &rollup->stats;
	insert_number(rows, "first_ns", rollup->extent.first_ns);
	insert_number(rows, "last_ns", rollup->extent.last_ns);
	insert_number(rows, "end_ns", rollup->extent.end_ns);
	insert_number(rows, "records", stats->count);
	insert_number(rows, "total_ns", stats->total_ns);
	insert_number(rows, "min_ns", stats->min_ns);
	insert_number(rows, "max_ns", stats->max_ns);
	insert_number(rows, "self_records", stats->self_count);
	insert_number(rows, "self_ns", stats->self_ns);
	insert_number(rows, "bytes_records", stats->bytes_count);
	insert_number(rows, "bytes", stats->bytes);
	row_add_real(insert_column(rows, "m2"), stats->m2);
	add_histogram(rows, &stats->histogram);

	struct buffer ids = {0}, names = {0}, counts = {0}, sums = {0};
	for (size_t i = 0; i < stats->metric_count; i++) {
		row_add_number(&ids, hash_of(stats->metrics[i].name, 0));
		row_add_text(&names, stats->metrics[i].name);
		row_add_number(&counts, stats->metrics[i].count);
		row_add_real(&sums, stats->metrics[i].sum);
	}
	insert_array(rows, "metric_ids", stats->metric_count, &ids);
	insert_array(rows, "metric_names", stats->metric_count, &names);
	insert_array(rows, "metric_counts", stats->metric_count, &counts);
	insert_array(rows, "metric_sums", stats->metric_count, &sums);
}

/* The fleet is told of a damaged rollup through its period. */
static int skip_if_damaged(struct page_builder *builder, int rc)
{
	builder->walk->open.receipt.unreadable += rc == -EBADMSG;
	return rc == -EBADMSG ? 0 : rc;
}

static int add_rollup(void *context, const struct unsent_rollup *unsent)
{
	struct page_builder *builder = context;
	struct insert *rows = &builder->page->rows[PAGE_ROLLUPS];
	struct rollup rollup;
	int rc = rollup_decode(unsent->encoded, builder->walk->open.period.window.from_ns, &rollup);
	if (rc == 0)
		rc = switch_to_name(builder, unsent->key.name);
	if (rc == 0 && builder->name->lost)
		rc = -EBADMSG;
	if (rc == 0) {
		add_period_key(builder, rows);
		insert_byte(rows, "kind", (unsigned)unsent->key.kind);
		insert_number(rows, "kernel", builder->name->kernel);
		insert_text(rows, "class", kernel_class_name(builder->name->class));
		insert_number(rows, "base", builder->name->base);
		insert_number(rows, "born", (uint64_t)unsent->born);
		insert_number(rows, "version", (uint64_t)unsent->change);
		add_identity(rows, builder->source.identity);
		add_device(builder, rows, (uint64_t)unsent->key.device);
		add_statistics(rows, &rollup);
		insert_end_row(rows);
	}
	rollup_release(&rollup);
	builder->walk->after_rollup = unsent->key;
	rc = skip_if_damaged(builder, rc);
	return rc < 0 ? rc : has_all_its_bytes(builder->page);
}

static void add_busy_times(const struct page_builder *builder, struct insert *rows,
			   const struct busy_rollup *rollup)
{
	insert_number(rows, "first_ns", rollup->extent.from_ns);
	insert_number(rows, "last_ns", rollup->extent.until_ns - !window_is_empty(rollup->extent));
	insert_byte(rows, "doubtful", rollup->may_overcount);
	row_add_numbers(insert_column(rows, "busy_ns"), rollup->ns, BUSY_MEASURE_COUNT);
	struct buffer sources = {0}, other_users = {0}, times = {0};
	for (size_t i = 0; i < rollup->overlap_count; i++) {
		const struct busy_overlap *overlap = &rollup->overlaps[i];
		row_add_number(&sources, outbox_source_key(builder->snapshot, builder->facts.node,
							   overlap->source));
		row_add_byte(&other_users, overlap->other_user);
		row_add_numbers(&times, overlap->ns, BUSY_MEASURE_COUNT);
	}
	insert_array(rows, "share_sources", rollup->overlap_count, &sources);
	insert_array(rows, "share_other_users", rollup->overlap_count, &other_users);
	insert_array(rows, "share_ns", rollup->overlap_count, &times);
}

static int add_busy(void *context, const struct unsent_rollup *unsent)
{
	struct page_builder *builder = context;
	const struct unsent_period *period = &builder->walk->open;
	struct insert *rows = &builder->page->rows[PAGE_BUSY];
	struct busy_rollup rollup;
	int rc = busy_rollup_decode(unsent->encoded, period->period.window.from_ns, &rollup);
	if (rc == 0) {
		add_period_key(builder, rows);
		insert_number(rows, "period", (uint64_t)period->receipt.id);
		insert_number(rows, "device", (uint64_t)unsent->key.device);
		insert_number(rows, "version", (uint64_t)unsent->change);
		add_busy_times(builder, rows, &rollup);
		insert_end_row(rows);
	}
	busy_rollup_release(&rollup);
	return skip_if_damaged(builder, rc);
}

static void add_period(struct page_builder *builder)
{
	const struct unsent_period *unsent = &builder->walk->open;
	struct insert *rows = &builder->page->rows[PAGE_PERIODS];
	add_period_key(builder, rows);
	insert_number(rows, "period", (uint64_t)unsent->receipt.id);
	insert_number(rows, "version", (uint64_t)unsent->receipt.version);
	uint64_t now_ns = builder->walk->now_ns;
	insert_number(rows, "arrival_ns", now_ns > unsent->age_ns ? now_ns - unsent->age_ns : 0);
	insert_number(rows, "first_ns", unsent->period.occupied.from_ns);
	insert_number(rows, "until_ns", unsent->period.occupied.until_ns);
	insert_byte(rows, "lacks_minutes", unsent->lacks_minutes);
	insert_number(rows, "damaged", unsent->period.damaged + unsent->receipt.unreadable);
	row_add_numbers(insert_column(rows, "losses"), unsent->period.losses, LOSS_CAUSE_COUNT);
	insert_end_row(rows);
}

/* Its receipt is that of when it was opened, so what has changed since is sent again. */
static int continue_period(struct page_builder *builder)
{
	struct fleet_page *page = builder->page;
	struct unsent_period *open = &builder->walk->open;
	note_partition(builder, open->period.window.from_ns,
		       open->hourly ? FLEET_ERA_NS : FLEET_MINUTES_PARTITION_NS);
	int rc = switch_to_source(builder, open->period.source);
	if (rc == 0)
		rc = outbox_each_rollup(builder->snapshot, open, builder->walk->after_rollup,
					add_rollup, builder);
	if (rc == 0 && has_all_its_bytes(page))
		return 0;
	if (rc == 0)
		rc = outbox_each_busy_rollup(builder->snapshot, open, add_busy, builder);
	if (rc == 0) {
		add_period(builder);
		page->receipts.items[page->receipts.count++] = open->receipt;
	}
	open->receipt.id = 0;
	return rc;
}

static int fill_step(struct page_builder *builder)
{
	struct fleet_page_walk *walk = builder->walk;
	if (walk->open.receipt.id)
		return continue_period(builder);
	int64_t source = outbox_next_source(builder->snapshot, walk->after_source);
	if (source) {
		walk->after_source = source;
		return switch_to_source(builder, source);
	}
	walk->ended = !outbox_next_period(builder->snapshot, walk->after_period, &walk->open) ||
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
	struct page_builder builder = {.page = page, .snapshot = snapshot, .walk = walk};
	int rc = outbox_read_facts(snapshot, &builder.facts);
	while ((rc == 0 || rc == -ENOENT) && !walk->ended && !is_full(&builder))
		rc = fill_step(&builder);
	stored_source_release(&builder.source);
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
		insert_release(&page->rows[table]);
	HASH_RELEASE(page->names, free);
	page->receipts.count = 0;
}
