/* Calls the observer, and looks up the sources and devices that it is told of. */
#include "daemon/store/write/observer.h"

#include "daemon/store/format/rollup.h"
#include "daemon/store/sqlite/rows.h"
#include "daemon/store/write/internal.h"

void store_observe(struct store *store, const struct store_observer *observer)
{
	kprof__device__free_unpacked(store->observation.device, NULL);
	kprof__source__free_unpacked(store->observation.identity, NULL);
	store->observation = (struct observation){.observer = observer};
}

void observe_begin(struct store *store)
{
	const struct store_observer *observer = store->observation.observer;
	store->observation.source = 0;
	if (observer)
		observer->begin(observer->context);
}

void observe_commit(struct store *store)
{
	const struct store_observer *observer = store->observation.observer;
	if (observer)
		observer->commit(observer->context, store->now_ns);
}

void observe_batch(struct store *store, const struct identity *identity, const struct batch *batch)
{
	const struct store_observer *observer = store->observation.observer;
	if (!observer)
		return;
	uint64_t losses[LOSS_CAUSE_COUNT] = {[KPROF__LOSS_CAUSE__LOSS_INVALID] = batch->invalid};
	for (size_t i = 0; i < batch->notes->n_losses; i++) {
		const Kprof__Loss *loss = batch->notes->losses[i];
		losses[loss->cause] = stats_sum(losses[loss->cause], loss->count);
	}
	size_t count = batch->records.count;
	if (count && !kind_is_in(batch->kind, KINDS_TRACED))
		count = 0;
	observer->records(observer->context, identity->source->imported, count, losses);
}

static void look_up(struct store *store, int64_t source, uint64_t ordinal)
{
	struct db *db = &store->db;
	struct observation *seen = &store->observation;
	kprof__device__free_unpacked(seen->device, NULL);
	kprof__source__free_unpacked(seen->identity, NULL);
	*seen = (struct observation){seen->observer, source, ordinal, .cleared = true};
	sqlite3_stmt *query = DB_QUERY(db,
				       "SELECT identity, facts FROM sources LEFT JOIN devices"
				       " ON source = id AND ordinal = ?2"
				       " WHERE id = ?1 AND source_id NOT NULL",
				       DB_INT(source), DB_INT(ordinal));
	while (db_row(db, query)) {
		seen->identity = rows_unpack(db, query, 0, &kprof__source__descriptor);
		seen->cleared = false;

		if (sqlite3_column_type(query, 1) != SQLITE_NULL)
			seen->device = rows_unpack(db, query, 1, &kprof__device__descriptor);
	}
}

/* Returns false if there is nothing to tell. `bare` is room for a device with only an ordinal. */
static bool find_place(struct store *store, int64_t source, uint64_t ordinal, Kprof__Device *bare,
		       struct place *place)
{
	const struct observation *seen = &store->observation;
	if (!seen->observer)
		return false;
	if (seen->source != source || seen->ordinal != ordinal)
		look_up(store, source, ordinal);
	kprof__device__init(bare);
	bare->has_index = true;
	bare->ordinal = bare->index = (uint32_t)ordinal;
	const Kprof__Source *identity = seen->identity;
	*place = (struct place){identity && identity->imported, seen->device,
				identity ? job_of_source(identity) : (struct job){0}};
	if (!place->device && ordinal != VALUE_UNKNOWN)
		place->device = bare;
	return !seen->cleared;
}

void observe_kernel(struct store *store, int64_t source, uint64_t ordinal, uint64_t kernel_id,
		    const char *name, enum kernel_class class, struct kernel_totals totals)
{
	const struct store_observer *observer = store->observation.observer;
	Kprof__Device bare;
	struct place place;
	if (find_place(store, source, ordinal, &bare, &place))
		observer->kernel(observer->context, place, kernel_id, name, class, totals);
}

void observe_busy(struct store *store, int64_t source, uint64_t ordinal, uint64_t ns)
{
	const struct store_observer *observer = store->observation.observer;
	Kprof__Device bare;
	struct place place;
	if (find_place(store, source, ordinal, &bare, &place))
		observer->busy(observer->context, place, ns);
}

void observe_steps(struct store *store, int64_t source, const struct block *block)
{
	const struct store_observer *observer = store->observation.observer;
	const struct records *records = &block->records;
	Kprof__Device bare;
	struct place place;
	if (!find_place(store, source, records_value(records, COLUMN_DEVICE, 0), &bare, &place))
		return;
	struct rollup steps = ROLLUP_EMPTY;
	int rc = 0;
	for (size_t row = 0; rc == 0 && row < records->count; row++)
		rc = rollup_add_row(&steps, records, row);
	if (db_check(&store->db, rc) == 0)
		observer->steps(observer->context, place, &steps.stats);
	rollup_release(&steps);
}
