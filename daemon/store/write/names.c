/* Gives names their ids. A name is known by its kind, its category and its demangled text. */
#include "daemon/store/write/internal.h"
#include "proto/util/hash.h"

/* A name takes about this much of the file beside its texts. */
#define NAME_ROW_BYTES 64

int64_t names_intern(struct store *store, Kprof__Kind kind, const char *category, const char *name)
{
	struct db *db = &store->db;
	uint64_t hash = XXH3_64bits(name, strlen(name));
	int64_t id = DB_VALUE(
		db,
		"SELECT id FROM names WHERE hash = ? AND kind = ? AND category IS ? AND name = ?",
		DB_INT(hash), DB_INT(kind), DB_TEXT(category), DB_TEXT(name));
	if (id)
		return id;
	DB_RUN(db, "INSERT INTO names (hash, kind, category, name) VALUES (?, ?, ?, ?)",
	       DB_INT(hash), DB_INT(kind), DB_TEXT(category), DB_TEXT(name));
	return sqlite3_last_insert_rowid(db->handle);
}

/*
 * It changes whenever the id may have become invalid. An old store deletes names all the time,
 * which must not make running jobs look up all of theirs again.
 */
static uint64_t epoch_of(const struct store *store, int64_t id)
{
	return store->epoch + store->deleted_names[(uint64_t)id % DELETED_NAME_COUNTERS];
}

static void store_name(struct store *store, struct defined_name *name, uint32_t uid)
{
	const char *demangled = name->demangled;
	name->id =
		names_intern(store, name->kind, name->category, demangled ? demangled : name->text);
	name->epoch = epoch_of(store, name->id);
	DB_RUN(&store->db,
	       "INSERT INTO name_owners (name, uid, raw, bytes) VALUES (?1, ?2, ?3, ?4) ON CONFLICT"
	       " DO UPDATE SET raw = ?3 WHERE raw IS NULL AND ?3 NOT NULL",
	       DB_INT(name->id), DB_INT(uid), DB_TEXT(demangled ? name->text : NULL),
	       DB_INT(NAME_ROW_BYTES + strlen(name->text) + (demangled ? strlen(demangled) : 0)));
}

void names_resolve(struct store *store, struct batch_joiner *joiner, size_t first, uint32_t uid)
{
	struct block *block = &joiner->block;
	for (size_t i = first; i < block->name_count && !store->db.failure.code; i++) {
		struct defined_name *name =
			definitions_name(joiner->definitions, (size_t)block->names[i].id);
		if (name->epoch != epoch_of(store, name->id))
			store_name(store, name, uid);
		block->names[i] = (struct block_name){name->id, name->kind};
	}
}

void names_delete_if_unused(struct store *store, int64_t name)
{
	/* A name looks unused until the blocks that hold it are folded. */
	if (fold_pending(store)) {
		DB_RUN(&store->db,
		       "UPDATE names SET last_block = 0 WHERE id = ? AND last_block IS NULL",
		       DB_INT(name));
		return;
	}
	DB_RUN(&store->db,
	       "DELETE FROM names WHERE id = ?1 AND last_block IS NULL"
	       " AND NOT EXISTS (SELECT 1 FROM rollups WHERE hourly = 1 AND name = ?1)",
	       DB_INT(name));
	store->deleted_names[(uint64_t)name % DELETED_NAME_COUNTERS] +=
		(uint64_t)db_changes(&store->db);
}
