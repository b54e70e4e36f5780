/* Caches the sources, devices and names of an answer, and counts the answer's memory. */
#include "daemon/query/select/catalog.h"

#include <assert.h>
#include <errno.h>

#include "daemon/names/short_name.h"
#include "proto/util/array.h"

/* An answer may have this much whatever the user's others hold. */
#define ALWAYS_ALLOWED_BYTES (4U << 20)

struct interned {
	UT_hash_handle hh;
	/* If the bytes are a UUID, this is the first device that had it. */
	const struct known_device *device;
	uint64_t bytes[];
};

int catalog_count_memory(struct catalog *catalog, size_t bytes)
{
	catalog->bytes += bytes;
	size_t user_bytes =
		catalog->user_bytes ? atomic_fetch_add(catalog->user_bytes, bytes) + bytes : 0;
	if (catalog->bytes > CATALOG_MAX_BYTES)
		return failure_set(
			catalog->failure, -E2BIG,
			"the answer would take more than %zu MiB of the daemon's memory: "
			"narrow it with --since, --job or --kernel",
			CATALOG_MAX_BYTES >> 20);
	if (user_bytes > CATALOG_MAX_BYTES && catalog->bytes > ALWAYS_ALLOWED_BYTES)
		return failure_set(
			catalog->failure, -EAGAIN,
			"together with your other commands, the answer would take more than %zu MiB "
			"of the daemon's memory: try again when they have ended",
			CATALOG_MAX_BYTES >> 20);
	return 0;
}

int catalog_allocate(struct catalog *catalog, size_t bytes, void **memory)
{
	int rc = catalog_count_memory(catalog, bytes);
	*memory = NULL;
	if (rc < 0)
		return rc;
	*memory = calloc(1, bytes);
	return *memory ? 0 : -ENOMEM;
}

static void uncount_memory(struct catalog *catalog, size_t bytes)
{
	catalog->bytes -= bytes;
	if (catalog->user_bytes)
		atomic_fetch_sub(catalog->user_bytes, bytes);
}

static int find_interned(struct catalog *catalog, const void *bytes, size_t length,
			 struct interned **out)
{
	HASH_FIND(hh, catalog->interned, bytes, length, *out);
	return *out ? 0 : CATALOG_ADD_ENTRY(catalog, catalog->interned, bytes, bytes, length, out);
}

int catalog_intern(struct catalog *catalog, const void *bytes, size_t length, const void **copy)
{
	struct interned *interned = NULL;
	int rc = bytes ? find_interned(catalog, bytes, length, &interned) : 0;
	*copy = interned ? interned->bytes : NULL;
	return rc;
}

int catalog_intern_text(struct catalog *catalog, const char *text, const char **copy)
{
	const void *bytes;
	int rc = catalog_intern(catalog, text, text ? strlen(text) : 0, &bytes);
	*copy = bytes;
	return rc;
}

int catalog_job(struct catalog *catalog, struct known_source *source)
{
	if (source->job_key)
		return 0;
	struct job *job = &source->job;
	*job = job_of_source(source->stored.identity);
	const char **texts[] = {&job->name, &job->namespace, &job->array_job, &job->array_task};
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(texts); i++)
		rc = catalog_intern_text(catalog, *texts[i], texts[i]);
	const char *key[] = {job->name, job->namespace};
	return rc < 0 ? rc : catalog_intern(catalog, key, sizeof(key), &source->job_key);
}

static int add_device(struct catalog *catalog, struct known_source *source, uint32_t ordinal,
		      const struct known_device **out)
{
	Kprof__Device facts = stored_source_device(&source->stored, ordinal);
	struct interned *uuid = NULL;
	int rc = facts.uuid ? find_interned(catalog, facts.uuid, strlen(facts.uuid), &uuid) : 0;
	if (rc == 0)
		rc = catalog_count_memory(catalog, sizeof(UT_hash_table));
	if (rc < 0)
		return rc;
	struct known_device *device;
	rc = CATALOG_ADD_ENTRY(catalog, source->devices, facts.ordinal, &ordinal, sizeof(ordinal),
			       &device);
	if (rc < 0)
		return rc;
	device->facts = facts;
	device->selected = selection_has_device(catalog->selection, &facts);
	device->source = source;
	if (uuid && !uuid->device)
		uuid->device = device;
	device->canonical = uuid ? uuid->device : device;
	*out = device;
	return 0;
}

int catalog_device(struct catalog *catalog, struct known_source *source, uint64_t ordinal,
		   const struct known_device **device)
{
	*device = NULL;
	if (ordinal == VALUE_UNKNOWN)
		return 0;
	uint32_t key = (uint32_t)ordinal;
	struct known_device *found;
	HASH_FIND(hh, source->devices, &key, sizeof(key), found);
	*device = found;
	return found ? 0 : add_device(catalog, source, key, device);
}

static int find_windows(struct catalog *catalog, struct known_source *source)
{
	const struct selection *selection = catalog->selection;
	bool spans = selection_uses(selection, FILTER_SPAN);
	source->windows = calloc(spans ? selection->count : 1, sizeof(*source->windows));
	if (!source->windows)
		return -ENOMEM;
	if (!spans)
		source->windows[source->window_count++] = selection->window;
	for (size_t i = 0; i < selection->count; i++) {
		const struct condition *condition = &selection->conditions[i];
		if (condition->key != FILTER_SPAN)
			continue;
		struct window span;
		int rc = snapshot_span(catalog->snapshot, source->stored.id,
				       (uint32_t)condition->number, &span);
		if (rc == 0)
			source->windows[source->window_count++] =
				window_overlap(span, selection->window);
		else if (rc != -ENOENT)
			return rc;
	}
	return 0;
}

/* Decides whether the source is selected. A source with no identity has been cleared. */
static int select_source(struct catalog *catalog, struct known_source *source)
{
	struct stored_source *stored = &source->stored;
	const struct peer *peer = &catalog->selection->peer;
	catalog->damaged_sources += stored->damaged && stored->identity &&
				    (peer->admin || stored->identity->uid == peer->uid);
	int rc = stored->identity && selection_has_source(stored->identity, catalog->selection)
			 ? find_windows(catalog, source)
			 : 0;
	source->selected = rc == 0 && source->window_count > 0;
	size_t bytes = source->selected ? 8 * kprof__source__get_packed_size(stored->identity) +
						  512 * stored->device_count
					: 0;
	if (!source->selected)
		stored_source_release(stored);
	return rc < 0 ? rc : catalog_count_memory(catalog, bytes);
}

int catalog_add_source(struct catalog *catalog, struct stored_source *stored,
		       struct known_source **out)
{
	int rc = CATALOG_ADD_ENTRY(catalog, catalog->sources, stored.id, &stored->id,
				   sizeof(stored->id), out);
	if (rc < 0) {
		stored_source_release(stored);
		return rc;
	}
	(*out)->stored = *stored;
	return select_source(catalog, *out);
}

int catalog_source(struct catalog *catalog, int64_t id, struct known_source **out)
{
	HASH_FIND(hh, catalog->sources, &id, sizeof(id), *out);
	if (*out)
		return 0;
	assert(catalog->snapshot);
	struct stored_source stored = {.id = id};
	int rc = snapshot_source(catalog->snapshot, id, &stored);
	if (rc < 0)
		stored_source_release(&stored);
	return rc < 0 && rc != -ENOENT ? rc : catalog_add_source(catalog, &stored, out);
}

bool known_source_touches(const struct known_source *source, struct window window)
{
	for (size_t i = 0; i < source->window_count; i++)
		if (!window_is_empty(window_overlap(source->windows[i], window)))
			return true;
	return false;
}

struct name_reading {
	struct catalog *catalog;
	struct known_name *known;
};

static int keep_text(struct catalog *catalog, const char *text, char **copy)
{
	return catalog_intern_text(catalog, text, (const char **)copy);
}

static int keep_texts(struct catalog *catalog, const struct stored_name *name,
		      Kprof__Kernel *kernel)
{
	char *shorter = selection_short_name_of(name);
	int rc = shorter ? keep_text(catalog, shorter, &kernel->short_name) : -ENOMEM;
	free(shorter);
	if (rc == 0)
		rc = keep_text(catalog, name->name, &kernel->name);
	if (rc == 0)
		rc = keep_text(catalog, name->raw, &kernel->raw_name);
	return rc == 0 ? keep_text(catalog, name->category, &kernel->category) : rc;
}

static int take_name(void *context, const struct stored_name *name)
{
	const struct name_reading *reading = context;
	struct known_name *known = reading->known;
	int selected = selection_has_name(reading->catalog->selection, name);
	if (selected < 0 || (!selected && name->kind != KPROF__KIND__KIND_RANGE))
		return selected;
	known->selected = selected;
	known->class = selection_class_of(name);
	if (name->kind == KPROF__KIND__KIND_KERNEL && known->class == CLASS_OTHER)
		known->kernel.has_class_unknown = known->kernel.class_unknown =
			kernel_class_find(name->class_patterns, name->name) < 0;
	known->kernel.id = name->hash;
	known->kernel.kind = (char *)kind_name(name->kind);
	known->kernel.class_name = (char *)kernel_class_name(known->class);
	return keep_texts(reading->catalog, name, &known->kernel);
}

int catalog_add_name(struct catalog *catalog, int64_t id, struct known_name **out)
{
	int rc = CATALOG_ADD_ENTRY(catalog, catalog->names, id, &id, sizeof(id), out);
	if (rc == 0)
		kprof__kernel__init(&(*out)->kernel);
	return rc;
}

int catalog_name(struct catalog *catalog, int64_t id, struct known_name **out)
{
	HASH_FIND(hh, catalog->names, &id, sizeof(id), *out);
	if (*out)
		return 0;
	int rc = catalog_add_name(catalog, id, out);
	struct name_reading reading = {catalog, *out};
	if (rc < 0 || id == SNAPSHOT_ANY)
		return rc;
	assert(catalog->snapshot);
	return snapshot_each_name(catalog->snapshot, id, take_name, &reading);
}

int catalog_base_name(struct catalog *catalog, struct known_name *name)
{
	if (name->base)
		return 0;
	if (name->kernel.kind != kind_name(KPROF__KIND__KIND_KERNEL)) {
		name->base = name->kernel.name;
		return 0;
	}
	char *base = base_name(name->kernel.name);
	int rc = base ? catalog_intern_text(catalog, base, &name->base) : -ENOMEM;
	free(base);
	return rc;
}

static void source_free(struct known_source *source)
{
	HASH_RELEASE(source->devices, free);
	stored_source_release(&source->stored);
	free(source->windows);
	free(source);
}

void catalog_forget_names(struct catalog *catalog)
{
	uncount_memory(catalog, HASH_COUNT(catalog->names) * sizeof(*catalog->names));
	HASH_RELEASE(catalog->names, free);
	for (struct known_source *source = catalog->sources; source; source = source->hh.next)
		source->job_key = NULL;
	struct interned *interned, *next;
	HASH_ITER (hh, catalog->interned, interned, next) {
		if (interned->device)
			continue;
		uncount_memory(catalog, sizeof(*interned) + interned->hh.keylen + 1);
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the first item has no predecessor */
		HASH_DEL(catalog->interned, interned);
		free(interned);
	}
}

void catalog_release(struct catalog *catalog)
{
	HASH_RELEASE(catalog->sources, source_free);
	HASH_RELEASE(catalog->names, free);
	HASH_RELEASE(catalog->interned, free);
	uncount_memory(catalog, catalog->bytes);
}
