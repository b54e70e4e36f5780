/* Finds an event's message, and NCCL's fields, in NVTX payloads. Layouts and numbers follow
 * nvToolsExtPayload.h. */
#include "client-lib/tracers/nvtx/schemas.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "client-lib/tracers/nvtx/nvtx.h"
#include "proto/util/array.h"
#include "proto/wire/limits.h"

/* Only schemas that have a message or name a communicator count. */
#define MAX_SCHEMAS 1024

#define FIRST_STATIC_ID (UINT64_C(1) << 24)
#define FIRST_DYNAMIC_ID (UINT64_C(1) << 32)

#define SCHEMA_HAS_TYPE (1 << 2)
#define SCHEMA_HAS_ENTRIES (1 << 4 | 1 << 5)
#define SCHEMA_HAS_PACKING (1 << 7)
#define SCHEMA_HAS_ID (1 << 8)
/* The types from here on are unions. */
#define SCHEMA_TYPE_UNION 3

#define ENTRY_POINTER (1 << 1)
#define ENTRY_RELATIVE (1 << 2 | 1 << 3)
#define ENTRY_ARRAY_MASK (7 << 4)
#define ENTRY_ARRAY_FIXED (1 << 4)
#define ENTRY_ARRAY_TERMINATED (2 << 4)
#define ENTRY_MESSAGE (1 << 10)

#define TYPE_STRING 75
#define TYPE_STRING_UTF8 76
#define TYPE_REGISTERED_STRING 80

/* This is nvtxPayloadSchemaEntry_t. */
struct entry {
	uint64_t flags;
	uint64_t type;
	const char *name_and_description[2];
	uint64_t length;
	/* After the first entry, 0 means the next place that is aligned for the type. */
	uint64_t offset;
	const void *semantics_and_reserved[2];
};

struct nvtx_schema {
	uint64_t fields;
	const char *name;
	uint64_t type;
	uint64_t flags;
	const struct entry *entries;
	size_t entry_count;
	size_t payload_bytes;
	size_t packing_bytes;
	uint64_t id;
};

/* Where the payloads of one schema have their message and NCCL's fields. These are never freed. */
struct payload_layout {
	struct payload_layout *next;
	const void *domain;
	uint64_t schema_id;
	size_t offset;
	size_t max_length;
	/* The payload holds the text's address, not the text. */
	bool is_pointer;
	/* The size is 4 or 8, or 0 if the schema lacks that field. */
	struct {
		size_t offset;
		size_t bytes;
	} nccl[NCCL_FIELD_COUNT];
};

/* NCCL's schemas have these names for them. Releases before 2.25 name no communicator. */
static const char *const nccl_names[NCCL_FIELD_COUNT] = {
	[NCCL_FIELD_COMMUNICATOR] = "NCCL communicator ID",
	[NCCL_FIELD_BYTES] = "Message size [bytes]",
	[NCCL_FIELD_RANKS] = "No. of ranks",
	[NCCL_FIELD_RANK] = "Rank",
	[NCCL_FIELD_DEVICES] = "No. of devices",
	[NCCL_FIELD_PEER] = "Peer rank",
};

static struct payload_layout *_Atomic places;

uint64_t nvtx_schemas_choose_id(uint64_t wanted)
{
	static atomic_uint_fast64_t next_id = FIRST_DYNAMIC_ID;
	return wanted >= FIRST_STATIC_ID && wanted < FIRST_DYNAMIC_ID ? wanted : next_id++;
}

static bool is_pointer(const struct entry *entry)
{
	return entry->flags & ENTRY_POINTER || entry->type == TYPE_REGISTERED_STRING;
}

static bool is_narrow_string(const struct entry *entry)
{
	return entry->type == TYPE_STRING || entry->type == TYPE_STRING_UTF8;
}

/* The size of one element, which is also its alignment, or 0 if it is not known. */
static size_t element_bytes(const struct entry *entry)
{
	/* By type, on 64-bit Linux: C's integers, the sized ones, floats, addresses, characters. */
	static const uint8_t sizes[] = {
		0, 1, 1, 2, 2, 4, 4, 8, 8, 8, 8, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 16, 8, 8, 4, 1, 2, 4,
	};
	if (is_pointer(entry))
		return sizeof(void *);
	if (is_narrow_string(entry))
		return 1;
	return entry->type < ARRAY_LENGTH(sizes) ? sizes[entry->type] : 0;
}

/* The room that it takes in a payload, or 0 if that varies or is not known. */
static size_t entry_bytes(const struct entry *entry)
{
	uint64_t array = entry->flags & ENTRY_ARRAY_MASK;
	if (is_pointer(entry))
		return sizeof(void *);
	if (entry->flags & ENTRY_RELATIVE || array > ENTRY_ARRAY_FIXED)
		return 0;
	return element_bytes(entry) * (array || is_narrow_string(entry) ? entry->length : 1);
}

/* The most that may be read of a message, or 0 if its form is not supported. */
static size_t max_message_length(const struct entry *entry)
{
	uint64_t array = entry->flags & ENTRY_ARRAY_MASK;
	if (entry->type == TYPE_REGISTERED_STRING)
		return entry->flags & (ENTRY_POINTER | ENTRY_RELATIVE) || array ? 0 : SIZE_MAX;
	if (!is_narrow_string(entry) || entry->flags & ENTRY_RELATIVE)
		return 0;
	if (entry->length)
		return array <= ENTRY_ARRAY_FIXED ? entry->length : 0;
	return array == ENTRY_ARRAY_TERMINATED || (!array && is_pointer(entry)) ? SIZE_MAX : 0;
}

static void locate_nccl_field(const struct entry *entry, size_t offset,
			      struct payload_layout *place)
{
	const char *name = entry->name_and_description[0];
	size_t bytes = entry->flags ? 0 : entry_bytes(entry);
	if (!name || (bytes != sizeof(uint32_t) && bytes != sizeof(uint64_t)))
		return;
	for (int field = 0; field < NCCL_FIELD_COUNT; field++) {
		if (strcmp(name, nccl_names[field]) == 0) {
			place->nccl[field].offset = offset;
			place->nccl[field].bytes = bytes;
		}
	}
}

/* Leaves place->max_length at 0 unless the schema has a message that can be read. */
static void locate_entries(const struct nvtx_schema *schema, struct payload_layout *place)
{
	size_t packing_bytes = schema->fields & SCHEMA_HAS_PACKING ? schema->packing_bytes : 0;
	size_t end = 0;
	bool end_is_known = true;
	for (size_t i = 0; i < schema->entry_count; i++) {
		const struct entry *entry = &schema->entries[i];
		size_t alignment = element_bytes(entry);
		if (packing_bytes && packing_bytes < alignment)
			alignment = packing_bytes;
		size_t offset = entry->offset;
		bool is_placed = offset || (end_is_known && alignment);
		if (!offset && is_placed)
			offset = (end + alignment - 1) / alignment * alignment;

		if (is_placed && entry->flags & ENTRY_MESSAGE && max_message_length(entry)) {
			place->offset = offset;
			place->max_length = max_message_length(entry);
			place->is_pointer = is_pointer(entry);
		}
		if (is_placed)
			locate_nccl_field(entry, offset, place);
		end = offset + entry_bytes(entry);
		end_is_known = is_placed && entry_bytes(entry);
	}
}

static const struct payload_layout *find_place(const void *domain, uint64_t schema_id)
{
	const struct payload_layout *place = places;
	while (place && (place->domain != domain || place->schema_id != schema_id))
		place = place->next;
	return place;
}

static void keep_place(const struct payload_layout *place)
{
	static atomic_uint count;
	struct payload_layout *kept = count < MAX_SCHEMAS ? malloc(sizeof(*kept)) : NULL;
	if (!kept) {
		tracer_note_degraded(
			&nvtx_tracer,
			"some NVTX ranges are unnamed: there was no room for their schemas");
		return;
	}
	count++;
	*kept = *place;
	while (!atomic_compare_exchange_weak(&places, &kept->next, kept))
		continue;
}

uint64_t nvtx_schemas_register(const void *domain, const struct nvtx_schema *schema)
{
	if (!schema)
		return 0;
	struct payload_layout place = {
		.domain = domain,
		.schema_id =
			nvtx_schemas_choose_id(schema->fields & SCHEMA_HAS_ID ? schema->id : 0),
	};
	bool is_union = schema->fields & SCHEMA_HAS_TYPE && schema->type >= SCHEMA_TYPE_UNION;
	if (!is_union && (schema->fields & SCHEMA_HAS_ENTRIES) == SCHEMA_HAS_ENTRIES &&
	    schema->entries)
		locate_entries(schema, &place);
	if ((place.max_length || place.nccl[NCCL_FIELD_COMMUNICATOR].bytes) &&
	    !find_place(domain, place.schema_id))
		keep_place(&place);
	return place.schema_id;
}

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

static char *copy_message(const struct payload_layout *place, const struct nvtx_payload *payload)
{
	if (!payload->data || place->offset >= payload->size)
		return NULL;
	size_t room = payload->size - place->offset;
	const char *text = payload->data + place->offset;
	/* One byte over the limit is enough to have the name refused. */
	size_t max_length = smaller(place->max_length, LIMIT_NAME_BYTES + 1);
	if (!place->is_pointer)
		return strndup(text, smaller(max_length, room));
	if (room < sizeof(text))
		return NULL;
	memcpy(&text, payload->data + place->offset, sizeof(const char *));
	return text ? strndup(text, max_length) : NULL;
}

char *nvtx_schemas_copy_message(const void *domain, const struct nvtx_payload *payloads,
				size_t count)
{
	char *message = NULL;
	while (payloads && !message && count-- > 0) {
		const struct payload_layout *place = find_place(domain, payloads[count].schema_id);
		if (place && place->max_length)
			message = copy_message(place, &payloads[count]);
	}
	return message;
}

bool nvtx_schemas_read_nccl(const void *domain, const struct nvtx_payload *payloads, size_t count,
			    uint64_t fields[NCCL_FIELD_COUNT])
{
	const struct payload_layout *place = payloads && count && payloads->data
						     ? find_place(domain, payloads->schema_id)
						     : NULL;
	if (!place)
		return false;
	bool names_communicator = false;
	for (int field = 0; field < NCCL_FIELD_COUNT; field++) {
		size_t offset = place->nccl[field].offset;
		size_t bytes = place->nccl[field].bytes;
		fields[field] = UINT64_MAX;
		if (!bytes || offset > payloads->size || bytes > payloads->size - offset)
			continue;
		/* CUDA runs only on little-endian machines. */
		fields[field] = 0;
		memcpy(&fields[field], payloads->data + offset, bytes);
		names_communicator |= field == NCCL_FIELD_COMMUNICATOR;
	}
	return names_communicator;
}
