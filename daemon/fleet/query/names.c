/* Reads kernels' and ranges' names from kprof.names into the answer's catalog. */
#include "daemon/fleet/query/names.h"

#include <errno.h>

#include "daemon/fleet/reading/where.h"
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
	struct select *select = &reading->select;
	select_column(select, "kernel", SQL_NUMBER);
	select_value(select, "kernel_id", SQL_NUMBER, "any(kernel_id)");
	select_value(select, "kind", SQL_BYTE, "any(kind)");
	select_value(select, "category", SQL_TEXT, "any(category)");
	select_value(select, "name", SQL_TEXT, "any(name)");
	select_value(select, "raw_name", SQL_TEXT, "max(raw_name)");
	select_value(select, "short_name", SQL_TEXT, "max(short_name)");
	select_value(select, "base_name", SQL_TEXT, "max(base_name)");
	select_value(select, "class", SQL_TEXT, "max(class)");
	sql_add(&select->sql, " FROM kprof.names WHERE 1");
	if (!selection->peer.admin)
		sql_add(&reading->select.sql, " AND uid = %u", selection->peer.uid);
	where_add_kinds(&reading->select.sql, selection);
}

static int take_texts(struct reading *reading, struct result *row, struct known_name *name)
{
	Kprof__Kernel *kernel = &name->kernel;
	kernel->id = result_number(row, "kernel_id");
	unsigned kind = result_byte(row, "kind");
	if (kind >= KIND_COUNT)
		return -EBADMSG;
	kernel->kind = (char *)kind_name(kind);
	const struct {
		const char *column;
		char **text;
		char *if_empty;
	} texts[] = {
		{"category", &kernel->category, NULL},   {"name", &kernel->name, ""},
		{"raw_name", &kernel->raw_name, NULL},   {"short_name", &kernel->short_name, ""},
		{"base_name", (char **)&name->base, ""}, {"class", &kernel->class_name, ""},
	};
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(texts); i++) {
		rc = reading_keep_text(reading, result_items(row, texts[i].column, SQL_TEXT),
				       texts[i].text);
		if (!*texts[i].text)
			*texts[i].text = texts[i].if_empty;
	}
	/* The fleet's tables do not say why a kernel is `other`, so the built-in rules must. */
	if (rc == 0 && kind == KPROF__KIND__KIND_KERNEL &&
	    kernel_class_parse(kernel->class_name) == CLASS_OTHER)
		kernel->has_class_unknown = kernel->class_unknown =
			kernel_class_find(NULL, kernel->name) != CLASS_OTHER;
	return rc;
}

static int take_name(void *context, struct result *row)
{
	struct reading *reading = context;
	uint64_t key = result_number(row, "kernel");
	struct known_name *name = names_find(reading, key);
	int rc = name ? 0 : catalog_add_name(&reading->answer->catalog, (int64_t)key, &name);
	return rc == 0 ? take_texts(reading, row, name) : rc;
}

int names_read(struct reading *reading, const struct buffer *unread)
{
	int rc = 0;
	for (struct cursor keys = {unread->data, unread->length, false};
	     rc == 0 && rows_remain(&keys);) {
		begin_statement(reading);
		names_add_next(&reading->select.sql, &keys);
		sql_add(&reading->select.sql, " GROUP BY kernel");
		rc = reading_each_shared_row(reading, take_name, reading);
	}
	return rc;
}

static struct stored_name as_stored(const struct known_name *name)
{
	const Kprof__Kernel *kernel = &name->kernel;
	return (struct stored_name){name->id,
				    kernel->id,
				    kind_parse(kernel->kind),
				    kernel->category,
				    kernel->name,
				    kernel->raw_name,
				    NULL,
				    kernel->class_name};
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
	where_add_patterns(&reading->select.sql, &answer->selection);
	sql_add(&reading->select.sql, " GROUP BY kernel ORDER BY kernel");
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
	if (rc < 0)
		return rc;
	return keys->failed ? -ENOMEM : 0;
}
