/* Gives names their ids. A name is known by its kind, its category and its demangled text. */
#include "daemon/store/write/internal.h"
#include "proto/util/hash.h"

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

void names_resolve(struct store *store, struct batch *batch, uint32_t uid)
{
	for (size_t i = 0; i < batch->block.name_count && !store->db.failure.code; i++) {
		struct batch_name *name = batch->names[i];
		if (name->epoch != store->epoch) {
			const char *demangled = name->demangled;
			name->id = names_intern(store, name->kind, name->category,
						demangled ? demangled : name->text);
			name->epoch = store->epoch;
			DB_RUN(&store->db,
			       "INSERT INTO name_owners VALUES (?1, ?2, ?3) ON CONFLICT"
			       " DO UPDATE SET raw = ?3 WHERE raw IS NULL AND ?3 NOT NULL",
			       DB_INT(name->id), DB_INT(uid),
			       DB_TEXT(demangled ? name->text : NULL));
		}
		batch->block.names[i].id = name->id;
	}
}

void names_delete_if_unused(struct store *store, int64_t name)
{
	DB_RUN(&store->db,
	       "DELETE FROM names WHERE id = ?1 AND last_block IS NULL"
	       " AND NOT EXISTS (SELECT 1 FROM rollups WHERE hourly = 1 AND name = ?1)",
	       DB_INT(name));
	store->epoch += (uint64_t)db_changes(&store->db);
}
