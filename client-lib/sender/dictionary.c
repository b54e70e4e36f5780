/* Numbers names and shapes in two hash tables, and encodes the new ones as definitions. */
#include "client-lib/sender/dictionary.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/hash.h"
#include "proto/wire/limits.h"

/* This is below the protocol's limit, to spare the program's memory. */
#define MAX_SHAPES (LIMIT_DICTIONARY_SHAPES / 2)
#define ENTRIES_PER_FRAME 128
#define RECENT_BITS 11

_Static_assert(LIMIT_DICTIONARY_BYTES + (64U << 10) < LIMIT_FRAME_BYTES,
	       "any of a dictionary's names fit one frame together");

struct shape_key {
	uint32_t name;
	struct shape shape;
};

struct shape_entry {
	UT_hash_handle hh;
	struct shape_key key;
	uint32_t number;
};

struct name_entry {
	UT_hash_handle hh;
	uint32_t number;
	uint32_t length;
	/*
	 * It holds the text, the category, and in KEY_TAIL_BYTES the category's length and the
	 * kind.
	 */
	uint8_t key[];
};

#define KEY_TAIL_BYTES 3

static atomic_uint_fast64_t last_generation;

static struct name_entry *new_name_entry(const struct name *name, size_t *key_bytes)
{
	size_t category_bytes = name->category ? strlen(name->category) : 0;
	*key_bytes = name->length + category_bytes + KEY_TAIL_BYTES;
	struct name_entry *entry = malloc(sizeof(*entry) + *key_bytes);
	if (!entry)
		return NULL;
	*entry = (struct name_entry){.length = name->length};
	uint8_t *end = entry->key;
	if (name->length)
		end = mempcpy(end, name->text, name->length);
	if (category_bytes)
		end = mempcpy(end, name->category, category_bytes);
	end[0] = (uint8_t)category_bytes;
	end[1] = (uint8_t)(category_bytes >> 8);
	end[2] = (uint8_t)name->kind;
	return entry;
}

static int add_name(struct dictionary *dictionary, struct name_entry *entry, size_t key_bytes)
{
	entry->number = HASH_COUNT(dictionary->names);
	if (entry->number == LIMIT_DICTIONARY_NAMES ||
	    dictionary->text_bytes + key_bytes > LIMIT_DICTIONARY_BYTES)
		return -ENOSPC;
	HASH_ADD_KEYPTR(hh, dictionary->names, entry->key, key_bytes, entry);
	if (!HASH_ADDED(entry))
		return -ENOMEM;
	dictionary->text_bytes += key_bytes;
	if (!dictionary->unsent_name)
		dictionary->unsent_name = entry;
	if (!dictionary->generation)
		dictionary->generation = atomic_fetch_add(&last_generation, 1) + 1;
	return 0;
}

static __attribute__((noinline)) int intern_name(struct dictionary *dictionary, struct name *name)
{
	if (!dictionary->recent)
		dictionary->recent = calloc(1 << RECENT_BITS, sizeof(struct shape_entry *));
	if (!dictionary->recent)
		return -ENOMEM;
	size_t key_bytes;
	struct name_entry *entry = new_name_entry(name, &key_bytes);
	if (!entry)
		return -ENOMEM;

	struct name_entry *known;
	HASH_FIND(hh, dictionary->names, entry->key, key_bytes, known);
	int rc = known ? 0 : add_name(dictionary, entry, key_bytes);
	if (rc == 0) {
		name->number = (known ? known : entry)->number;
		name->generation = dictionary->generation;
	}
	if (known || rc < 0)
		free(entry);
	return rc;
}

static __attribute__((noinline)) int intern_shape(struct dictionary *dictionary, uint32_t name,
						  const struct shape *shape,
						  struct shape_entry **recent)
{
	struct shape_key key = {.name = name, .shape = *shape};
	HASH_FIND(hh, dictionary->shapes, &key, sizeof(key), *recent);
	if (*recent)
		return (int)(*recent)->number;

	uint32_t number = HASH_COUNT(dictionary->shapes);
	if (number == MAX_SHAPES)
		return -ENOSPC;
	struct shape_entry *entry = malloc(sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	*entry = (struct shape_entry){.key = key, .number = number};
	HASH_ADD(hh, dictionary->shapes, key, sizeof(key), entry);
	if (!HASH_ADDED(entry)) {
		free(entry);
		return -ENOMEM;
	}
	if (!dictionary->unsent_shape)
		dictionary->unsent_shape = entry;
	*recent = entry;
	return (int)number;
}

static struct shape_entry **recent_place(struct dictionary *dictionary, uint32_t name,
					 const struct shape *shape)
{
	uint32_t hash = name * 0x9e3779b1U + shape->grid[0] * 0x85ebca6bU +
			shape->grid[1] * 0xc2b2ae35U + shape->grid[2] * 0x27d4eb2fU +
			(shape->block[0] + shape->shared_bytes) * 0x165667b1U;
	return &dictionary->recent[hash >> (32 - RECENT_BITS)];
}

int dictionary_intern(struct dictionary *dictionary, struct name *name, const struct shape *shape)
{
	if (!name->generation || name->generation != dictionary->generation) {
		int rc = intern_name(dictionary, name);
		if (rc < 0)
			return rc;
	}
	struct shape_entry **recent = recent_place(dictionary, name->number, shape);
	if (*recent && (*recent)->key.name == name->number &&
	    memcmp(&(*recent)->key.shape, shape, sizeof(*shape)) == 0)
		return (int)(*recent)->number;
	return intern_shape(dictionary, name->number, shape, recent);
}

static int queue_definitions(struct dictionary *dictionary, Kprof__Definitions *definitions,
			     struct frame_queue *queue)
{
	definitions->has_reset = definitions->reset = dictionary->reset_unsent;
	Kprof__FromSource message = KPROF__FROM_SOURCE__INIT;
	message.message_case = KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS;
	message.definitions = definitions;
	int rc = frame_queue_add(queue, &message);
	if (rc == 0)
		dictionary->reset_unsent = false;
	return rc;
}

static void describe_name(struct name_entry *entry, Kprof__NameDefinition *name)
{
	size_t category_bytes = entry->hh.keylen - entry->length - KEY_TAIL_BYTES;
	kprof__name_definition__init(name);
	name->kind = entry->key[entry->hh.keylen - 1];
	name->text = (ProtobufCBinaryData){.data = entry->key, .len = entry->length};
	name->has_category = category_bytes > 0;
	name->category.data = entry->key + entry->length;
	name->category.len = category_bytes;
}

static int send_some_names(struct dictionary *dictionary, struct frame_queue *queue)
{
	Kprof__NameDefinition names[ENTRIES_PER_FRAME];
	Kprof__NameDefinition *list[ENTRIES_PER_FRAME];
	Kprof__Definitions definitions = KPROF__DEFINITIONS__INIT;
	definitions.names = list;

	struct name_entry *entry = dictionary->unsent_name;
	for (size_t i = 0; entry && i < ENTRIES_PER_FRAME; i++, entry = entry->hh.next) {
		describe_name(entry, &names[i]);
		list[definitions.n_names++] = &names[i];
	}
	int rc = queue_definitions(dictionary, &definitions, queue);
	if (rc == 0)
		dictionary->unsent_name = entry;
	return rc;
}

static int send_some_shapes(struct dictionary *dictionary, struct frame_queue *queue)
{
	Kprof__Shape attributes[ENTRIES_PER_FRAME];
	Kprof__ShapeDefinition shapes[ENTRIES_PER_FRAME];
	Kprof__ShapeDefinition *list[ENTRIES_PER_FRAME];
	Kprof__Definitions definitions = KPROF__DEFINITIONS__INIT;
	definitions.shapes = list;

	struct shape_entry *entry = dictionary->unsent_shape;
	for (size_t i = 0; entry && i < ENTRIES_PER_FRAME; i++, entry = entry->hh.next) {
		kprof__shape_definition__init(&shapes[i]);
		shapes[i].name = entry->key.name;
		shape_to_message(&entry->key.shape, &attributes[i]);
		shapes[i].shape = shape_is_none(&entry->key.shape) ? NULL : &attributes[i];
		list[definitions.n_shapes++] = &shapes[i];
	}
	int rc = queue_definitions(dictionary, &definitions, queue);
	if (rc == 0)
		dictionary->unsent_shape = entry;
	return rc;
}

int dictionary_send(struct dictionary *dictionary, struct frame_queue *queue)
{
	int rc = 0;
	while (rc == 0 && dictionary->unsent_name)
		rc = send_some_names(dictionary, queue);
	while (rc == 0 && dictionary->unsent_shape)
		rc = send_some_shapes(dictionary, queue);
	return rc;
}

void dictionary_reset(struct dictionary *dictionary)
{
	HASH_RELEASE(dictionary->names, free);
	HASH_RELEASE(dictionary->shapes, free);
	free(dictionary->recent);
	*dictionary = (struct dictionary){.reset_unsent = true};
}
