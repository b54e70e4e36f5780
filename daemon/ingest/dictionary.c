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

size_t batch_name_bytes(const struct batch_name *name)
{
	return sizeof(*name) + length_of(name->text) + length_of(name->demangled) +
	       length_of(name->category);
}

void batch_name_unreference(struct batch_name *name)
{
	if (--name->references)
		return;
	free(name->text);
	free(name->demangled);
	free(name->category);
	free(name);
}

static bool looks_mangled(const struct batch_name *name)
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
	if (ARRAY_RESERVE(dictionary->names, dictionary->name_capacity,
			  dictionary->name_count + 1) < 0)
		return -ENOMEM;
	struct batch_name *name = malloc(sizeof(*name));
	if (!name)
		return -ENOMEM;
	bool categorised =
		definition->has_category && (definition->kind == KPROF__KIND__KIND_RANGE ||
					     definition->kind == KPROF__KIND__KIND_COLLECTIVE);
	*name = (struct batch_name){
		.kind = definition->kind,
		.text = text_from_bytes(definition->text.data, definition->text.len),
		.category = categorised ? text_from_bytes(definition->category.data,
							  definition->category.len)
					: NULL,
		.references = 1,
	};
	if (!name->text || (categorised && !name->category)) {
		batch_name_unreference(name);
		return -ENOMEM;
	}
	if (name->kind == KPROF__KIND__KIND_RANGE)
		range_name_strip(name->text);
	dictionary->demangled_count += dictionary_is_ready(dictionary) && !looks_mangled(name);
	dictionary->names[dictionary->name_count++] = name;
	dictionary->sent_bytes += definition->text.len;
	dictionary->held_bytes += batch_name_bytes(name);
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
	if (ARRAY_RESERVE(dictionary->shapes, dictionary->shape_capacity,
			  dictionary->shape_count + 1) < 0)
		return -ENOMEM;
	dictionary->shapes[dictionary->shape_count++] = shape;
	return 0;
}

int dictionary_define(struct dictionary *dictionary, const Kprof__Definitions *definitions,
		      struct failure *failure)
{
	if (definitions->reset)
		dictionary_release(dictionary);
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
		struct batch_name *name = dictionary->names[dictionary->demangled_count];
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
	return dictionary->held_bytes + dictionary->shape_capacity * sizeof(*dictionary->shapes);
}

void dictionary_release(struct dictionary *dictionary)
{
	for (size_t i = 0; i < dictionary->name_count; i++)
		batch_name_unreference(dictionary->names[i]);
	free(dictionary->names);
	free(dictionary->shapes);
	memset(dictionary, 0, sizeof(*dictionary));
}
