/*
 * nvtx_payload_user SCENARIO: uses NVTX's payload extension through NVIDIA's own headers, and knows
 * nothing of kprof.
 */
#include <inttypes.h>
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"

#define MESSAGE NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE
#define POINTER NVTX_PAYLOAD_ENTRY_FLAG_POINTER
#define TERMINATED NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED
#define STRING NVTX_PAYLOAD_ENTRY_TYPE_CSTRING
#define STATIC_ID (NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 7)

/* These give two arguments each: an array and its length. */
#define ENTRIES(...)                               \
	(nvtxPayloadSchemaEntry_t[]){__VA_ARGS__}, \
		ARRAY_LENGTH(((nvtxPayloadSchemaEntry_t[]){__VA_ARGS__}))
#define PAYLOAD(schema, object) &(nvtxPayloadData_t){(schema), sizeof(object), &(object)}, 1

static nvtxDomainHandle_t domain;
static uint64_t text_schema;

static uint64_t add_schema(uint64_t id, size_t packing, const nvtxPayloadSchemaEntry_t *entries,
			   size_t count)
{
	nvtxPayloadSchemaAttr_t schema = {
		.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
			     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
			     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
			     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT |
			     (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
		.type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
		.entries = entries,
		.numEntries = count,
		.packAlign = packing,
		/* Without its bit in the mask, this field means nothing. */
		.schemaId = id ? id : STATIC_ID,
	};
	return nvtxPayloadSchemaRegister(domain, &schema);
}

static nvtxEventAttributes_t named(const char *name)
{
	return (nvtxEventAttributes_t){.version = NVTX_VERSION,
				       .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
				       .messageType = NVTX_MESSAGE_TYPE_ASCII,
				       .message.ascii = name};
}

static void use_ranges(void)
{
	uint64_t number = 1;
	uint64_t number_schema =
		add_schema(0, 0, ENTRIES({.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64}));
	nvtxEventAttributes_t plain = named("plain");
	printf("%d", nvtxDomainRangePushEx(domain, &plain));
	printf(" %d", nvtxRangePushPayload(domain, PAYLOAD(text_schema, "pushed")));
	printf(" %d", nvtxRangePushPayload(domain, PAYLOAD(text_schema, "replaced")));
	nvtxMarkPayload(domain, PAYLOAD(text_schema, "marked"));
	printf(" %d", nvtxRangePopPayload(domain, PAYLOAD(text_schema, "renamed by its pop")));
	printf(" %d", nvtxDomainRangePop(domain));
	printf(" %d", nvtxRangePopPayload(domain, PAYLOAD(number_schema, number)));
	printf(" %d\n", nvtxDomainIsEnabled(domain));

	nvtxDomainRangeEnd(domain, nvtxRangeStartPayload(domain, PAYLOAD(text_schema, "started")));
	nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, &plain),
			    PAYLOAD(text_schema, "renamed by its end"));
	nvtxRangeEndPayload(NULL, nvtxRangeStartA("default"), NULL, 0);
}

static void use_messages(void)
{
	struct {
		uint8_t small;
		int32_t three[3];
		uint16_t medium;
		const char *text;
	} aligned = {.text = "aligned"};
	uint64_t schema =
		add_schema(0, 0,
			   ENTRIES({.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT8},
				   {NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE,
				    .type = NVTX_PAYLOAD_ENTRY_TYPE_INT32, .arrayOrUnionDetail = 3},
				   {.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT16},
				   {MESSAGE | POINTER, .type = STRING}));
	nvtxMarkPayload(domain, PAYLOAD(schema, aligned));

	struct __attribute__((packed)) {
		char small;
		nvtxStringHandle_t text;
	} packed = {.text = nvtxDomainRegisterStringA(domain, "packed")};
	schema = add_schema(
		0, 1,
		ENTRIES({.type = NVTX_PAYLOAD_ENTRY_TYPE_CHAR},
			{MESSAGE, .type = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE}));
	nvtxMarkPayload(domain, PAYLOAD(schema, packed));

	add_schema(STATIC_ID, 0,
		   ENTRIES({MESSAGE, .type = STRING, .arrayOrUnionDetail = 5, .offset = 2}));
	nvtxMarkPayload(domain, PAYLOAD(STATIC_ID, "..fixed.."));
	nvtxMarkPayload(domain, &(nvtxPayloadData_t){text_schema, 3, "cut short"}, 1);
	nvtxMarkPayload(domain, &(nvtxPayloadData_t){text_schema, SIZE_MAX, "uncounted"}, 1);
	nvtxPayloadData_t several[] = {{text_schema, 6, "first"},
				       {text_schema, 5, "last"},
				       {NVTX_TYPE_PAYLOAD_SCHEMA_RAW, 4, "raw"}};
	nvtxMarkPayload(domain, several, ARRAY_LENGTH(several));

	/* None of these has a message that can be read. */
	nvtxMarkPayload(NULL, PAYLOAD(STATIC_ID, "..another domain's schema"));
	nvtxMarkPayload(domain, PAYLOAD(schema, "short"));
	nvtxMarkPayload(domain, &(nvtxPayloadData_t){text_schema, 8, NULL}, 1);
	nvtxMarkPayload(domain, NULL, 1);
	schema = add_schema(
		0, 0, ENTRIES({TERMINATED, .type = STRING}, {MESSAGE | POINTER, .type = STRING}));
	nvtxMarkPayload(domain, PAYLOAD(schema, "not an address, in any of these bytes"));
}

static void print_ids(void)
{
	nvtxPayloadEnumAttr_t enums[] = {
		{NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID, .schemaId = STATIC_ID + 1},
		{.schemaId = STATIC_ID + 1},
	};
	nvtxScopeAttr_t scopes[] = {
		{sizeof(*scopes), .scopeId = STATIC_ID + 2},
		{sizeof(*scopes), .scopeId = NVTX_SCOPE_NONE},
	};
	for (int i = 0; i < 2; i++) {
		printf("%" PRIu64, add_schema(i ? 0 : STATIC_ID, 0, ENTRIES({.type = STRING})));
		printf(" %" PRIu64, nvtxPayloadEnumRegister(domain, &enums[i]));
		printf(" %" PRIu64 "\n", nvtxScopeRegister(domain, &scopes[i]));
	}
}

static void use_unsupported_calls(void)
{
	nvtxCounterSampleInt64(domain, nvtxCounterRegister(domain, NULL), 1);
	nvtxEventSubmit(domain, PAYLOAD(text_schema, "deferred"));
	nvtxMarkPayload(domain, PAYLOAD(text_schema, "marked"));
}

int main(int count, char **words)
{
	if (count != 2)
		return EXIT_FAILURE;
	domain = nvtxDomainCreateA("payloads");
	text_schema = add_schema(0, 0, ENTRIES({MESSAGE | TERMINATED, .type = STRING}));
	if (strcmp(words[1], "ranges") == 0)
		use_ranges();
	else if (strcmp(words[1], "messages") == 0)
		use_messages();
	else if (strcmp(words[1], "ids") == 0)
		print_ids();
	else
		use_unsupported_calls();
	return EXIT_SUCCESS;
}
