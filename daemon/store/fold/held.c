/* Adds records to the rollups in memory. */
#include "daemon/store/fold/held.h"

#include <errno.h>

#include "proto/util/clock.h"

static void held_rollup_free(struct held_rollup *rollup)
{
	rollup_release(&rollup->rollup);
	free(rollup);
}

void held_rollups_release(struct held_rollup **rollups)
{
	HASH_RELEASE(*rollups, held_rollup_free);
}

static void held_minute_free(struct held_minute *minute)
{
	held_rollups_release(&minute->rollups);
	free(minute);
}

void held_release(struct held *held)
{
	HASH_RELEASE(held->minutes, held_minute_free);
	*held = (struct held){0};
}

/* Returns the minute, which is added if need be, or NULL if memory runs out. */
static struct held_minute *find_minute(struct held *held, struct held_minute_key key)
{
	struct held_minute *minute;
	HASH_FIND(hh, held->minutes, &key, sizeof(key), minute);
	if (minute)
		return minute;
	minute = calloc(1, sizeof(*minute));
	if (!minute)
		return NULL;
	minute->key = key;
	HASH_ADD(hh, held->minutes, key, sizeof(key), minute);
	if (HASH_ADDED(minute))
		return minute;
	free(minute);
	return NULL;
}

/* A shape's next record nearly always belongs where its last one did, which this remembers. */
struct latest {
	struct held_rollup *rollup;
	const struct held_minute *minute;
};

/* One pass over the records of a block. */
struct adding {
	struct held *held;
	struct store *store;
	int64_t block_id;
	const struct block *block;
	struct held_minute *minute;
	struct latest *of_shape;
	struct latest *of_name;
	/* The ids under which the block's ranges roll up. They are 0 until they are needed. */
	int64_t *range_ids;
};

static struct held_rollup *look_up(const struct held_minute *minute, struct held_key key)
{
	struct held_rollup *rollup;
	HASH_FIND(hh, minute->rollups, &key, sizeof(key), rollup);
	return rollup;
}

/* Returns a name's rollup in the present minute, or NULL if memory runs out. */
static struct held_rollup *find_rollup(struct adding *adding, uint32_t index, int64_t device)
{
	struct held_minute *minute = adding->minute;
	const struct block_name *name = &adding->block->names[index];
	struct held_key key = {name->id, device};
	struct held_rollup *rollup = look_up(minute, key);
	if (!rollup && kind_family(name->kind) == FAMILY_RANGE) {
		if (!adding->range_ids[index])
			adding->range_ids[index] = range_names_for_rollup(
				adding->store, minute->key.source, adding->block_id, name->id);
		key.name = adding->range_ids[index];
		rollup = look_up(minute, key);
	}
	if (rollup)
		return rollup;

	rollup = malloc(sizeof(*rollup));
	if (!rollup)
		return NULL;
	*rollup = (struct held_rollup){.key = key, .rollup = ROLLUP_EMPTY, .kind = name->kind};
	HASH_ADD(hh, minute->rollups, key, sizeof(key), rollup);
	if (!HASH_ADDED(rollup)) {
		free(rollup);
		return NULL;
	}
	adding->held->rollup_count++;
	return rollup;
}

static bool fits(struct latest latest, const struct held_minute *minute, int64_t device)
{
	return latest.rollup && latest.minute == minute && latest.rollup->key.device == device;
}

static struct latest renew_latest(struct adding *adding, uint64_t shape, int64_t device)
{
	uint32_t name = adding->block->shapes[shape].name;
	if (!fits(adding->of_name[name], adding->minute, device))
		adding->of_name[name] =
			(struct latest){find_rollup(adding, name, device), adding->minute};
	return adding->of_shape[shape] = adding->of_name[name];
}

static int add_extras(struct held *held, struct rollup *rollup, const struct records *records,
		      size_t row)
{
	size_t before = rollup->stats.metric_count;
	int rc = rollup_add_extras(rollup, records, row);
	for (size_t i = before; i < rollup->stats.metric_count; i++)
		held->bytes += sizeof(struct metric_sum) + strlen(rollup->stats.metrics[i].name);
	return rc;
}

/* Adds the records from *row on that start in the present minute, and moves *row past them. */
static int add_run(struct adding *adding, size_t *next_row)
{
	const struct records *records = &adding->block->records;
	const uint64_t *shapes = records->columns[COLUMN_SHAPE];
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	const uint64_t *devices = records->columns[COLUMN_DEVICE];
	const struct latest *of_shape = adding->of_shape;
	const struct held_minute *minute = adding->minute;
	uint64_t minute_ns = minute->key.start_ns;
	bool has_extras = rollup_may_have_extras(records);
	size_t new_buckets = 0;
	size_t row = *next_row;
	for (size_t count = records->count; row < count && starts_ns[row] - minute_ns < MINUTE_NS;
	     row++) {
		int64_t device = (int64_t)(devices ? devices[row] : VALUE_UNKNOWN);
		struct latest latest = of_shape[shapes[row]];
		if (!fits(latest, minute, device))
			latest = renew_latest(adding, shapes[row], device);
		if (!latest.rollup)
			return -ENOMEM;
		struct rollup *rollup = &latest.rollup->rollup;
		size_t buckets = rollup->stats.histogram.length;
		if (rollup_add_times(rollup, starts_ns[row], durations_ns[row]) < 0 ||
		    (has_extras && rollup_has_extras(records, row) &&
		     add_extras(adding->held, rollup, records, row) < 0))
			return -ENOMEM;
		new_buckets += rollup->stats.histogram.length - buckets;
	}
	adding->held->bytes += new_buckets * sizeof(uint64_t);
	*next_row = row;
	return 0;
}

void held_add_block(struct held *held, struct store *store, int64_t source, int64_t id,
		    const struct block *block)
{
	struct adding adding = {
		.held = held,
		.store = store,
		.block_id = id,
		.block = block,
		.of_shape = calloc(block->shape_count, sizeof(struct latest)),
		.of_name = calloc(block->name_count, sizeof(struct latest)),
		.range_ids = calloc(block->name_count, sizeof(int64_t)),
	};
	int rc = adding.of_shape && adding.of_name && adding.range_ids ? 0 : -ENOMEM;
	for (size_t row = 0; rc == 0 && row < block->records.count;) {
		uint64_t start_ns = block->records.columns[COLUMN_START][row];
		adding.minute = find_minute(
			held, (struct held_minute_key){source, start_ns - start_ns % MINUTE_NS});
		rc = adding.minute ? add_run(&adding, &row) : -ENOMEM;
	}
	held->record_count += block->records.count;
	db_check(&store->db, rc);
	free(adding.of_shape);
	free(adding.of_name);
	free(adding.range_ids);
}
