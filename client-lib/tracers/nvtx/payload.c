/*
 * Turns the calls of NVTX's payload extension into its core calls, so a range may begin in one form
 * and end in the other. The binary interface is declared here, so the build needs no toolkit.
 */
#include "client-lib/tracers/nvtx/payload.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "client-lib/base/first_loaded_copy.h"
#include "client-lib/base/keeping_errno.h"
#include "client-lib/tracers/nvtx/nccl.h"
#include "client-lib/tracers/nvtx/nvtx.h"
#include "client-lib/tracers/nvtx/schemas.h"
#include "proto/util/array.h"

#define MODULE_PAYLOAD 2
/* These versions agree in all that is used here. NCCL brings the older one. */
#define OLDEST_VERSION 0x0103
#define NEWEST_VERSION 0x0104

#define ENUM_HAS_ID (1 << 5)

typedef void (*hook)(void);

struct segment {
	size_t id;
	size_t slot_count;
	hook *slots;
};

struct nvtx_module {
	uint16_t nvtx_version;
	uint16_t size;
	uint16_t id;
	uint16_t version;
	size_t segment_count;
	const struct segment *segments;
};

/* This is nvtxPayloadEnumAttr_t. */
struct enumeration {
	uint64_t fields;
	uint64_t name_and_entries[4];
	uint64_t id;
};

/* This is nvtxScopeAttr_t. */
struct scope {
	size_t size;
	const char *path;
	uint64_t parent;
	uint64_t id;
};

static uint64_t register_schema(const void *domain, const struct nvtx_schema *schema)
{
	int program_errno = errno;
	uint64_t id = nvtx_schemas_register(domain, schema);
	errno = program_errno;
	return id;
}

static uint64_t register_enum(const void *domain, const struct enumeration *enumeration)
{
	(void)domain;
	if (!enumeration)
		return 0;
	return nvtx_schemas_choose_id(enumeration->fields & ENUM_HAS_ID ? enumeration->id : 0);
}

static uint64_t register_scope(const void *domain, const struct scope *scope)
{
	(void)domain;
	return scope && scope->size >= sizeof(*scope) ? nvtx_schemas_choose_id(scope->id) : 0;
}

/* The caller frees it. NULL means that there is none. */
static char *message_of(const void *domain, const struct nvtx_payload *payloads, size_t count)
{
	int program_errno = errno;
	char *message = nvtx_schemas_copy_message(domain, payloads, count);
	errno = program_errno;
	return message;
}

static void mark(const void *domain, const struct nvtx_payload *payloads, size_t count)
{
	char *message = message_of(domain, payloads, count);
	nvtx_mark(domain, message);
	free(message);
}

static int push(const void *domain, const struct nvtx_payload *payloads, size_t count)
{
	char *message = message_of(domain, payloads, count);
	int depth = nvtx_push(domain, message);
	free(message);
	return depth;
}

static int pop(const void *domain, const struct nvtx_payload *payloads, size_t count)
{
	char *message = message_of(domain, payloads, count);
	nccl_note_end(domain, payloads, count);
	int depth = nvtx_pop(domain, message);
	free(message);
	return depth;
}

static uint64_t start(const void *domain, const struct nvtx_payload *payloads, size_t count)
{
	char *message = message_of(domain, payloads, count);
	uint64_t id = nvtx_start(domain, message);
	free(message);
	return id;
}

static void end(const void *domain, uint64_t id, const struct nvtx_payload *payloads, size_t count)
{
	char *message = message_of(domain, payloads, count);
	nvtx_end(id, message);
	free(message);
}

/* A program may keep the answer, or ask before both a push and its pop, so it must not change. */
static uint8_t is_enabled(const void *domain)
{
	(void)domain;
	return 1;
}

static void ignore_deferred_events(void)
{
	static atomic_bool noted;
	if (!atomic_exchange(&noted, true))
		tracer_note_degraded(&nvtx_tracer,
				     "NVTX's deferred events (nvtxEventSubmit) are not recorded");
}

/* By NVTX's callback ids. The gaps are for the clocks of deferred events. */
static const hook hooks[] = {
	[0] = (hook)register_schema,
	[1] = (hook)register_enum,
	[2] = (hook)mark,
	[3] = (hook)push,
	[4] = (hook)pop,
	[5] = (hook)start,
	[6] = (hook)end,
	[7] = (hook)is_enabled,
	[12] = (hook)register_scope,
	[16] = ignore_deferred_events,
	[17] = ignore_deferred_events,
};

static void install(const struct nvtx_module *module)
{
	if (!module || module->size < sizeof(*module) || module->id != MODULE_PAYLOAD)
		return;
	if (module->version < OLDEST_VERSION || module->version > NEWEST_VERSION ||
	    !module->segment_count) {
		tracer_note_degraded(
			&nvtx_tracer,
			"the program has an unknown version of NVTX's payload extension, so "
			"ranges that begin or end with a payload are not recorded");
		return;
	}
	const struct segment *segment = module->segments;
	for (size_t id = 0; id < ARRAY_LENGTH(hooks) && id < segment->slot_count; id++)
		if (hooks[id])
			segment->slots[id] = hooks[id];
}

/* A result of 0 would make nvtxDomainIsEnabled say no, and programs skip their core calls too. */
static int initialize(const struct nvtx_module *module)
{
	__typeof__(initialize) *first_copy =
		first_loaded_copy_find("InitializeInjectionNvtxExtension");
	if (first_copy)
		return first_copy(module);
	/* A first copy from a release without the extension still has all the open ranges. */
	if (!first_loaded_copy_find("InitializeInjectionNvtx2"))
		install(module);
	return 1;
}

int InitializeInjectionNvtxExtension(const struct nvtx_module *module)
{
	return KEEPING_ERRNO(initialize(module));
}
