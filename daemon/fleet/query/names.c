#include "daemon/fleet/query/names.h"

#include <errno.h>

#include "daemon/fleet/query/where.h"
#include "proto/util/array.h"

/* The fleet drops names just before it drops their hours. */
#define EXPIRED_NAME "(expired)"

struct known_name *names_find(const struct reading *reading, uint64_t key)
{
	int64_t id = (int64_t)key;
	struct known_name *name;
	HASH_FIND(hh, reading->answer->catalog.names, &id, sizeof(id), name);
	return name;
}

int names_want(struct reading *reading, uint64_t key, struct buffer *unread)
{
	if (names_find(reading, key))
		return 0;
	struct known_name *name;
	int rc = catalog_add_name(&reading->answer->catalog, (int64_t)key, &name);
	if (rc < 0)
		return rc;
	name->base = name->kernel.name = name->kernel.short_name = EXPIRED_NAME;
	name->kernel.kind = (char *)kind_name(__builtin_ctz(reading->answer->selection.kinds));
	name->kernel.class_name = (char *)kernel_class_name(CLASS_OTHER);
	row_add_number(unread, key);
	return unread->failed ? -ENOMEM : 0;
}

void names_add_next(struct buffer *sql, struct cursor *keys)
{
	for (size_t i = 0; i < NAMES_PER_STATEMENT && rows_remain(keys); i++)
		sql_add(sql, "%s%lu", i ? "," : " AND kernel IN (", row_take_number(keys));
	sql_add(sql, ")");
}

/* A name has a row for each user and era, and may lack its mangled form in some. */
static void begin_statement(struct reading *reading)
{
	const struct selection *selection = &reading->answer->selection;
	sql_add(&reading->sql, "SELECT kernel, any(kernel_id), any(kind), any(category), any(name),"
			       " max(raw_name), max(short_name), max(base_name), max(class)"
			       " FROM kprof.names WHERE 1");
	if (!selection->peer.admin)
		sql_add(&reading->sql, " AND uid = %u", selection->peer.uid);
	where_add_kinds(&reading->sql, selection);
}

static int take_texts(struct reading *reading, struct cursor *rows, struct known_name *name)
{
	Kprof__Kernel *kernel = &name->kernel;
	kernel->id = row_take_number(rows);
	unsigned kind = row_take_byte(rows);
	if (kind >= KIND_COUNT)
		return -EBADMSG;
	kernel->kind = (char *)kind_name(kind);
	char **texts[] = {&kernel->category,   &kernel->name,        &kernel->raw_name,
			  &kernel->short_name, (char **)&name->base, &kernel->class_name};
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(texts); i++) {
		rc = reading_keep_text(reading, row_take_array(rows, 1), texts[i]);
		if (!*texts[i] && texts[i] != &kernel->category && texts[i] != &kernel->raw_name)
			*texts[i] = "";
	}
	return rc;
}

static int take_name(void *context, struct cursor *rows)
{
	struct reading *reading = context;
	uint64_t key = row_take_number(rows);
	struct known_name *name = names_find(reading, key);
	int rc = name ? 0 : catalog_add_name(&reading->answer->catalog, (int64_t)key, &name);
	return rc == 0 ? take_texts(reading, rows, name) : rc;
}

int names_read(struct reading *reading, const struct buffer *unread)
{
	int rc = 0;
	for (struct cursor keys = {unread->data, unread->length, false};
	     rc == 0 && rows_remain(&keys);) {
		begin_statement(reading);
		names_add_next(&reading->sql, &keys);
		sql_add(&reading->sql, " GROUP BY kernel");
		rc = reading_each_row(reading, take_name, reading);
	}
	return rc;
}

static struct stored_name as_stored(const struct known_name *name)
{
	const Kprof__Kernel *kernel = &name->kernel;
	return (struct stored_name){name->id,         kernel->id,   kind_parse(kernel->kind),
				    kernel->category, kernel->name, kernel->raw_name};
}

/* The catalog has only names that the asker may see. */
static int find_in_catalog(void *catalog, uint64_t hash, const uint32_t *uid, name_visitor *visit,
			   void *context)
{
	(void)uid;
	int rc = 0;
	for (const struct known_name *name = ((struct catalog *)catalog)->names; rc == 0 && name;
	     name = name->hh.next) {
		if (name->kernel.id == hash) {
			struct stored_name stored = as_stored(name);
			rc = visit(context, &stored);
		}
	}
	return rc < 0 ? rc : 0;
}

int names_match(struct reading *reading, struct buffer *keys)
{
	struct answer *answer = reading->answer;
	begin_statement(reading);
	where_add_patterns(&reading->sql, &answer->selection);
	sql_add(&reading->sql, " GROUP BY kernel ORDER BY kernel");
	int rc = reading_each_row(reading, take_name, reading);
	if (rc == 0)
		rc = selection_resolve_with(&answer->selection, find_in_catalog, &answer->catalog);
	for (const struct known_name *name = answer->catalog.names; rc >= 0 && name;
	     name = name->hh.next) {
		struct stored_name stored = as_stored(name);
		rc = selection_has_name(&answer->selection, &stored);
		if (rc > 0)
			row_add_number(keys, (uint64_t)name->id);
	}
	return rc < 0 ? rc : keys->failed ? -ENOMEM : 0;
}
