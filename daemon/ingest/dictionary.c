/* Keeps a connection's names and shapes within their limits, and demangles the names of kernels. */
#include "daemon/ingest/dictionary.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/names/demangle.h"
#include "proto/model/range_names.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text.h"

/* Other connections get their turn after this long. */
#define DEMANGLE_SLICE_NS (20 * MILLISECOND_NS)
/* Demangling makes real names about five times as long. Past this size, names stay mangled. */
#define MAX_HELD_BYTES (16 * (size_t)LIMIT_DICTIONARY_BYTES)

static size_t length_of(const char *text)
{
	return text ? strlen(text) : 0;
}

static void name_release(struct defined_name *name)
{
	free(name->text);
	free(name->demangled);
	free(name->category);
}

size_t definitions_unreference(struct definitions *definitions)
{
	if (!definitions || --definitions->references)
		return 0;
	for (size_t i = 0; i < definitions->name_count; i++)
		name_release(definitions_name(definitions, i));
	for (size_t i = 0; i < ARRAY_LENGTH(definitions->name_pages); i++)
		free(definitions->name_pages[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(definitions->shape_pages); i++)
		free(definitions->shape_pages[i]);
	size_t bytes = definitions->bytes;
	free(definitions);
	return bytes;
}

/* Returns new memory, which the dictionary counts as held, or NULL. */
static void *allocate(struct dictionary *dictionary, size_t bytes)
{
	void *memory = calloc(1, bytes);
	dictionary->held_bytes += memory ? bytes : 0;
	return memory;
}

static bool looks_mangled(const struct defined_name *name)
{
	return name->kind == KPROF__KIND__KIND_KERNEL && strncmp(name->text, "_Z", 2) == 0;
}

static int check_name(const struct dictionary *dictionary, const Kprof__NameDefinition *name,
		      struct failure *failure)
{
	if (!kind_is_known((unsigned)name->kind) || !kind_is_in(name->kind, KINDS_SENT))
		return failure_set(failure, -EBADMSG, "a name has the unknown kind %d", name->kind);
	if (name->text.len > LIMIT_NAME_BYTES)
		return failure_set(failure, -E2BIG, "a name is longer than %u bytes",
				   LIMIT_NAME_BYTES);
	if (name->category.len > LIMIT_TEXT_BYTES)
		return failure_set(failure, -E2BIG, "a category is longer than %u bytes",
				   LIMIT_TEXT_BYTES);
	if (dictionary->name_count == LIMIT_DICTIONARY_NAMES ||
	    dictionary->sent_bytes + name->text.len > LIMIT_DICTIONARY_BYTES)
		return failure_set(failure, -E2BIG,
				   "more than %u names, or %u bytes of them, without a reset",
				   LIMIT_DICTIONARY_NAMES, LIMIT_DICTIONARY_BYTES);
	return 0;
}

static int define_name(struct dictionary *dictionary, const Kprof__NameDefinition *definition,
		       struct failure *failure)
{
	if (check_name(dictionary, definition, failure) < 0)
		return failure->code;
	struct definitions *definitions = dictionary->definitions;
	struct defined_name **page =
		&definitions->name_pages[dictionary->name_count / DEFINITIONS_PER_PAGE];
	if (!*page)
		*page = allocate(dictionary, DEFINITIONS_PER_PAGE * sizeof(**page));
	if (!*page)
		return -ENOMEM;
	struct defined_name *name = definitions_name(definitions, dictionary->name_count);
	bool categorised =
		definition->has_category && (definition->kind == KPROF__KIND__KIND_RANGE ||
					     definition->kind == KPROF__KIND__KIND_COLLECTIVE);
	*name = (struct defined_name){
		.kind = definition->kind,
		.text = text_from_bytes(definition->text.data, definition->text.len),
		.category = categorised ? text_from_bytes(definition->category.data,
							  definition->category.len)
					: NULL,
	};
	if (!name->text || (categorised && !name->category)) {
		name_release(name);
		return -ENOMEM;
	}
	if (name->kind == KPROF__KIND__KIND_RANGE)
		range_name_strip(name->text);
	dictionary->demangled_count += dictionary_is_ready(dictionary) && !looks_mangled(name);
	dictionary->name_count++;
	dictionary->sent_bytes += definition->text.len;
	dictionary->held_bytes += length_of(name->text) + length_of(name->category);
	return 0;
}

static int define_shape(struct dictionary *dictionary, const Kprof__ShapeDefinition *definition,
			struct failure *failure)
{
	struct block_shape shape = {.name = definition->name};
	if (definition->name >= dictionary->name_count)
		return failure_set(failure, -EBADMSG,
				   "a shape refers to name %u, which is not defined",
				   definition->name);
	if (shape_from_message(definition->shape, &shape.shape) < 0)
		return failure_set(failure, -EBADMSG,
				   "a grid or block does not have three numbers");
	if (dictionary->shape_count == LIMIT_DICTIONARY_SHAPES)
		return failure_set(failure, -E2BIG, "more than %u shapes without a reset",
				   LIMIT_DICTIONARY_SHAPES);
	struct definitions *definitions = dictionary->definitions;
	struct block_shape **page =
		&definitions->shape_pages[dictionary->shape_count / DEFINITIONS_PER_PAGE];
	if (!*page)
		*page = allocate(dictionary, DEFINITIONS_PER_PAGE * sizeof(**page));
	if (!*page || ARRAY_RESERVE(dictionary->family_bits, dictionary->family_capacity,
				    dictionary->shape_count + 1) < 0)
		return -ENOMEM;
	dictionary->family_bits[dictionary->shape_count] =
		(uint8_t)(1U << kind_family(definitions_name(definitions, shape.name)->kind));
	(*page)[dictionary->shape_count++ % DEFINITIONS_PER_PAGE] = shape;
	return 0;
}

int dictionary_define(struct dictionary *dictionary, const Kprof__Definitions *definitions,
		      struct failure *failure)
{
	if (definitions->reset)
		dictionary_release(dictionary);
	if (!dictionary->definitions) {
		dictionary->definitions = allocate(dictionary, sizeof(struct definitions));
		if (!dictionary->definitions)
			return failure_from_code(failure, -ENOMEM);
		dictionary->definitions->references = 1;
	}
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < definitions->n_names; i++)
		rc = define_name(dictionary, definitions->names[i], failure);
	for (size_t i = 0; rc == 0 && i < definitions->n_shapes; i++)
		rc = define_shape(dictionary, definitions->shapes[i], failure);
	return failure_from_code(failure, rc);
}

int dictionary_demangle_some(struct dictionary *dictionary)
{
	assert(!dictionary_is_ready(dictionary));
	uint64_t deadline_ns = clock_steady_ns() + DEMANGLE_SLICE_NS;
	do {
		struct defined_name *name =
			definitions_name(dictionary->definitions, dictionary->demangled_count);
		if (looks_mangled(name) && dictionary->held_bytes < MAX_HELD_BYTES &&
		    demangle(name->text, &name->demangled) < 0)
			return -ENOMEM;
		dictionary->held_bytes += length_of(name->demangled);
		dictionary->demangled_count++;
	} while (!dictionary_is_ready(dictionary) && clock_steady_ns() < deadline_ns);
	return 0;
}

size_t dictionary_bytes(const struct dictionary *dictionary)
{
	return dictionary->held_bytes + dictionary->family_capacity;
}

size_t dictionary_release(struct dictionary *dictionary)
{
	struct definitions *definitions = dictionary->definitions;
	if (!definitions)
		return 0;
	size_t bytes = definitions->bytes = dictionary->held_bytes;
	definitions->name_count = dictionary->name_count;
	free(dictionary->family_bits);
	memset(dictionary, 0, sizeof(*dictionary));
	return bytes - definitions_unreference(definitions);
}
