/* What the fold and the queries share of busy time. */
#include "daemon/store/busy/busy.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/store/read/reading.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"

/* Of the same user, and again of others. Further ones are merged as unknown. */
#define MAX_SHARERS 64

/* The flags of a stored busy rollup. */
#define STORED_MAY_OVERCOUNT 1U
/* The list has a count, and a tail follows it. In version 1 the list runs to the checksum. */
#define STORED_HAS_TAIL 2U

uint8_t busy_measures_of(Kprof__Kind kind, enum kernel_class class)
{
	if (kind != KPROF__KIND__KIND_KERNEL)
		return 1U << BUSY_COPY;
	return class == CLASS_COMMUNICATION ? 1U << BUSY_COMMUNICATION : 1U << BUSY_COMPUTE;
}

int cover_add(struct cover *cover, const struct block *block, const uint8_t *measures,
	      uint64_t device, struct window within, struct window *extent)
{
	const struct records *records = &block->records;
	const uint64_t *devices = records->columns[COLUMN_DEVICE];
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	const uint64_t *shapes = records->columns[COLUMN_SHAPE];
	struct window all = WINDOW_NONE;
	int rc = 0;
	cover->unjoined = true;
	for (size_t row = 0, count = records->count; rc == 0 && row < count; row++) {
		if ((devices ? devices[row] : VALUE_UNKNOWN) != device)
			continue;
		struct window ran = {starts_ns[row],
				     starts_ns[row] + MIN(durations_ns[row], BUSY_MAX_RECORD_NS)};
		all = window_hull(all, ran);
		unsigned bit = measures[block->shapes[shapes[row]].name];
		if (bit)
			rc = intervals_add(&cover->sets[__builtin_ctz(bit)],
					   window_overlap(ran, within));
	}
	if (extent)
		*extent = window_hull(*extent, all);
	return rc;
}

static const struct intervals *union_of(const struct intervals *a, const struct intervals *b,
					const struct intervals *both)
{
	return !b->count ? a : !a->count ? b : both;
}

const struct intervals *cover_of(const struct cover *cover, enum busy_measure measure)
{
	const struct intervals *sets = cover->sets;
	const struct intervals *compute_or_copy =
		union_of(&sets[BUSY_COMPUTE], &sets[BUSY_COPY], &sets[BUSY_COMPUTE_OR_COPY]);
	if (measure == BUSY_ANY)
		return union_of(compute_or_copy, &sets[BUSY_COMMUNICATION], &sets[BUSY_ANY]);
	return measure == BUSY_COMPUTE_OR_COPY ? compute_or_copy : &sets[measure];
}

static int join(struct cover *cover, enum busy_measure a, enum busy_measure b,
		enum busy_measure both)
{
	const struct intervals *first = cover_of(cover, a);
	const struct intervals *second = cover_of(cover, b);
	cover->sets[both].count = 0;
	return first->count && second->count ? intervals_unite(first, second, &cover->sets[both])
					     : 0;
}

int cover_settle(struct cover *cover)
{
	if (!cover->unjoined)
		return 0;
	int rc = 0;
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++)
		rc = intervals_settle(&cover->sets[measure]);
	if (rc == 0)
		rc = join(cover, BUSY_COMPUTE, BUSY_COPY, BUSY_COMPUTE_OR_COPY);
	if (rc == 0)
		rc = join(cover, BUSY_COMPUTE_OR_COPY, BUSY_COMMUNICATION, BUSY_ANY);
	cover->unjoined = rc < 0;
	return rc;
}

int cover_forget(struct cover *cover, uint64_t time_ns)
{
	int rc = cover_settle(cover);
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++)
		intervals_forget(&cover->sets[measure], time_ns);
	return rc;
}

void cover_release(struct cover *cover)
{
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		intervals_release(&cover->sets[measure]);
}

bool device_walk_next(struct device_walk *walk, const struct block *block)
{
	const uint64_t *devices = block->records.columns[COLUMN_DEVICE];
	if (walk->row == 0 && block->records.count &&
	    (!devices || !values_varying_bits(devices, block->records.count))) {
		walk->device = records_value(&block->records, COLUMN_DEVICE, 0);
		walk->row = block->records.count;
		return true;
	}
	for (; walk->row < block->records.count; walk->row++) {
		uint64_t device = records_value(&block->records, COLUMN_DEVICE, walk->row);
		bool *seen = &walk->seen[MIN(device, LIMIT_DEVICES)];
		if (!*seen) {
			*seen = true;
			walk->device = device;
			walk->row++;
			return true;
		}
	}
	return false;
}

struct window busy_left_out(const struct block *block, uint64_t device)
{
	const struct records *records = &block->records;
	struct window left_out = WINDOW_NONE;
	if (records_all_below(records, COLUMN_DURATION, BUSY_MAX_RECORD_NS + 1, false))
		return left_out;
	for (size_t row = 0; row < records->count; row++) {
		if (records->columns[COLUMN_DURATION][row] <= BUSY_MAX_RECORD_NS ||
		    records_value(records, COLUMN_DEVICE, row) != device)
			continue;
		struct extent ran = extent_of_row(records, row);
		left_out = window_hull(
			left_out, (struct window){ran.first_ns + BUSY_MAX_RECORD_NS, ran.end_ns});
	}
	return left_out;
}

static struct busy_share *find_share(const struct busy_rollup *rollup, int64_t source,
				     bool other_user, size_t *alike)
{
	*alike = 0;
	for (size_t i = 0; i < rollup->share_count; i++) {
		struct busy_share *share = &rollup->shares[i];
		if (share->other_user == other_user && share->source == source)
			return share;
		*alike += share->other_user == other_user;
	}
	return NULL;
}

int busy_rollup_share(struct busy_rollup *rollup, const struct busy_share *share)
{
	size_t alike;
	int64_t source = share->source;
	struct busy_share *kept = find_share(rollup, source, share->other_user, &alike);
	if (!kept && alike >= MAX_SHARERS) {
		source = BUSY_SHARER_UNKNOWN;
		kept = find_share(rollup, source, share->other_user, &alike);
	}
	if (!kept) {
		kept = reallocarray(rollup->shares, rollup->share_count + 1, sizeof(*kept));
		if (!kept)
			return -ENOMEM;
		rollup->shares = kept;
		kept += rollup->share_count++;
		*kept = (struct busy_share){.source = source, .other_user = share->other_user};
	}
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		kept->ns[measure] += share->ns[measure];
	return 0;
}

int busy_rollup_merge(struct busy_rollup *into, const struct busy_rollup *from)
{
	into->extent = window_hull(into->extent, from->extent);
	into->doubtful |= from->doubtful;
	/* Only a doubtful one can reach this bound. */
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		into->ns[measure] =
			MIN(into->ns[measure] + from->ns[measure], window_length_ns(into->extent));
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < from->share_count; i++)
		rc = busy_rollup_share(into, &from->shares[i]);
	return rc;
}

uint64_t busy_rollup_unshared_ns(const struct busy_rollup *rollup, enum busy_measure measure)
{
	uint64_t rest_ns = rollup->ns[measure];
	for (size_t i = 0; i < rollup->share_count; i++)
		rest_ns -= MIN(rest_ns, rollup->shares[i].ns[measure]);
	return rest_ns;
}

void busy_rollup_release(struct busy_rollup *rollup)
{
	free(rollup->shares);
	*rollup = BUSY_ROLLUP_EMPTY;
}

static void encode_times(const uint64_t *ns, struct buffer *out)
{
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		buffer_append_varint(out, ns[measure]);
}

int busy_rollup_encode(const struct busy_rollup *rollup, uint64_t period_ns, struct buffer *out)
{
	buffer_clear(out);
	buffer_append_varint(out, rollup->extent.from_ns - period_ns);
	buffer_append_varint(out, window_length_ns(rollup->extent));
	buffer_append_varint(out, STORED_HAS_TAIL | (rollup->doubtful ? STORED_MAY_OVERCOUNT : 0));
	encode_times(rollup->ns, out);
	buffer_append_varint(out, rollup->share_count);
	for (size_t i = 0; i < rollup->share_count; i++) {
		const struct busy_share *share = &rollup->shares[i];
		buffer_append_varint(out, (uint64_t)share->source << 1 | share->other_user);
		encode_times(share->ns, out);
	}
	return rollup_seal(out);
}

static void decode_times(struct cursor *in, uint64_t *ns)
{
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		ns[measure] = cursor_varint(in);
}

int busy_rollup_decode(struct cursor in, uint64_t period_ns, struct busy_rollup *rollup)
{
	*rollup = BUSY_ROLLUP_EMPTY;
	int rc = rollup_unseal(&in);
	if (rc < 0)
		return rc;
	rollup->extent.from_ns = period_ns + cursor_varint(&in);
	rollup->extent.until_ns = rollup->extent.from_ns + cursor_varint(&in);
	uint64_t flags = cursor_varint(&in);
	rollup->doubtful = flags & STORED_MAY_OVERCOUNT;
	decode_times(&in, rollup->ns);
	bool has_tail = flags & STORED_HAS_TAIL;
	uint64_t count = has_tail ? cursor_varint(&in) : 0;
	for (uint64_t i = 0; rc == 0 && !in.failed && (has_tail ? i < count : in.remaining > 0);
	     i++) {
		uint64_t who = cursor_varint(&in);
		struct busy_share share = {.source = (int64_t)(who >> 1), .other_user = who & 1};
		decode_times(&in, share.ns);
		rc = busy_rollup_share(rollup, &share);
	}
	return rc < 0 ? rc : rollup_read_tail(&in);
}

int busy_blocks_find(struct db *db, int64_t source, int64_t last_id, const struct intervals *wanted,
		     void *owner, struct busy_blocks *blocks)
{
	struct window hull = intervals_hull(wanted, WINDOW_ALL);
	if (window_is_empty(hull))
		return db->failure.code;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT id, first_ns, min(end_ns, last_ns + ?5) FROM blocks INDEXED BY "
		"gpu_blocks_by_end"
		" WHERE family = 0 AND source = ?1 AND end_ns > ?2 AND first_ns < ?3 AND id <= ?4",
		DB_INT(source), DB_INT(hull.from_ns), DB_INT(hull.until_ns), DB_INT(last_id),
		DB_INT(BUSY_MAX_RECORD_NS));
	while (db_row(db, query)) {
		struct busy_block block = {sqlite3_column_int64(query, 0),
					   {db_unsigned(query, 1), db_unsigned(query, 2)},
					   owner};
		if (intervals_touch(wanted, block.reach) &&
		    db_check(db, ARRAY_RESERVE(blocks->items, blocks->capacity,
					       blocks->count + 1)) == 0)
			blocks->items[blocks->count++] = block;
	}
	return db->failure.code;
}

static int compare_blocks(const void *left, const void *right)
{
	uint64_t a = ((const struct busy_block *)left)->reach.from_ns;
	uint64_t b = ((const struct busy_block *)right)->reach.from_ns;
	return (a > b) - (a < b);
}

void busy_blocks_sort(struct busy_blocks *blocks)
{
	if (blocks->count)
		qsort(blocks->items, blocks->count, sizeof(*blocks->items), compare_blocks);
}

int snapshot_find_busy_blocks(struct snapshot *snapshot, int64_t source,
			      const struct intervals *wanted, void *owner,
			      struct busy_blocks *blocks)
{
	return busy_blocks_find(&snapshot->db, source, snapshot->facts.folded_block, wanted, owner,
				blocks);
}

int snapshot_each_busy_track(struct snapshot *snapshot, struct window window,
			     int (*visit)(void *context, const struct busy_track *track),
			     void *context)
{
	sqlite3_stmt *query = DB_QUERY(
		&snapshot->db,
		"SELECT source, device, max(t.first_ns, coalesce((SELECT min(start_ns) FROM periods"
		"  WHERE source = t.source AND hourly = 1), t.end_ns)), t.end_ns, t.first_ns, "
		"gone_ns,"
		" left_out_from_ns, left_out_until_ns FROM busy_tracks AS t"
		" JOIN sources AS s ON s.id = source WHERE (s.end_ns >= ?1 OR connection NOT NULL)"
		" AND s.first_ns < ?2",
		DB_INT(window.from_ns), DB_INT(window.until_ns));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct busy_track track = {sqlite3_column_int64(query, 0),
					   db_unsigned(query, 1),
					   {db_unsigned(query, 2), db_unsigned(query, 3)},
					   {db_unsigned(query, 4), db_unsigned(query, 5)},
					   {db_unsigned(query, 6), db_unsigned(query, 7)}};
		rc = visit(context, &track);
	}
	return snapshot_result(snapshot, rc);
}

int snapshot_each_busy_row(struct snapshot *snapshot, const struct busy_track *track, bool hourly,
			   struct window window,
			   int (*visit)(void *context, const struct busy_row *row), void *context)
{
	uint64_t length_ns = hourly ? HOUR_NS : MINUTE_NS;
	sqlite3_stmt *query = DB_QUERY(
		&snapshot->db,
		"SELECT start_ns, minutes_gone_ns, data FROM periods CROSS JOIN busy ON period = id"
		" WHERE source = ? AND hourly = ? AND start_ns >= ? AND start_ns < ? AND device = "
		"?",
		DB_INT(track->source), DB_INT(hourly),
		DB_INT(window.from_ns - window.from_ns % length_ns), DB_INT(window.until_ns),
		DB_INT(track->device));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct busy_row row = {{db_unsigned(query, 0), db_unsigned(query, 0) + length_ns},
				       db_unsigned(query, 1),
				       db_blob(&snapshot->db, query, 2)};
		rc = visit(context, &row);
	}
	return snapshot_result(snapshot, rc);
}
