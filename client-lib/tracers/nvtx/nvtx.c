/*
 * Fills NVTX's tables of functions with kprof's, and turns their calls into ranges. NVTX's binary
 * interface is fixed, so it is declared here and the build needs no toolkit.
 */
#include "client-lib/tracers/nvtx/nvtx.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "client-lib/base/first_loaded_copy.h"
#include "client-lib/base/inherited.h"
#include "client-lib/base/intern.h"
#include "client-lib/base/keeping_errno.h"
#include "client-lib/base/wall_offset.h"
#include "client-lib/tracers/host/frame_stack.h"
#include "client-lib/tracers/host/frames.h"
#include "client-lib/tracers/host/wanted.h"
#include "client-lib/tracers/nvtx/nccl.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

#define MAX_DOMAINS 1024
#define MAX_NAMED_CATEGORIES 1024
#define MAX_STARTED 65536
/* The id of a started range that nobody wants. */
#define UNWANTED UINT64_MAX

#define PAYLOAD_TYPE_EXTENDED 0xDFBD0009

enum message_type {
	MESSAGE_NARROW = 1,
	MESSAGE_WIDE = 2,
	MESSAGE_REGISTERED = 3,
};

struct attributes {
	uint16_t version;
	uint16_t size;
	uint32_t category;
	uint32_t colour[2];
	uint32_t payload_type;
	/* With PAYLOAD_TYPE_EXTENDED, these two are an array. */
	uint32_t payload_count;
	const struct nvtx_payload *payloads;
	int32_t message_type;
	const void *message;
};

#define ATTRIBUTES(type, text) \
	(&(struct attributes){ \
		.size = sizeof(struct attributes), .message_type = (type), .message = (text)})

struct named_category {
	struct named_category *next;
	uint32_t number;
	const char *name;
};

/* A domain's name is the category of its ranges. They are never freed. */
static struct domain {
	const char *_Atomic name;
	struct named_category *_Atomic categories;
	atomic_bool is_nccl;
} domains[MAX_DOMAINS] = {{.name = "nvtx"}};

/* A range from nvtxRangeStart, which any thread may end. */
struct started {
	UT_hash_handle hh;
	uint64_t id;
	unsigned audiences;
	/* The record's start on the steady clock. */
	uint64_t began_ns;
	struct record record;
	char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct started *started_ranges;
static uint64_t last_id;
/* Ids up to this one are the parent process's. */
static uint64_t last_inherited_id;

/* Any handle that is not one of ours means the default domain. */
static struct domain *domain_of(const void *handle)
{
	size_t index = ((uintptr_t)handle - (uintptr_t)domains) / sizeof(*domains);
	return &domains[index < MAX_DOMAINS && domains[index].name ? index : 0];
}

/* Returns a UTF-8 copy, whatever the program's locale is, or NULL if memory runs out. */
static char *narrow(const wchar_t *wide)
{
	size_t length = wide ? wcsnlen(wide, LIMIT_NAME_BYTES + 1) : 0;
	int program_errno = errno;
	char *text = malloc(4 * length + 1);
	errno = program_errno;
	if (!text)
		return NULL;
	char *end = text;
	for (size_t i = 0; i < length; i++) {
		uint32_t code = (uint32_t)wide[i] <= 0x10ffff ? (uint32_t)wide[i] : 0xfffd;
		static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
		int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		*end++ = (char)(leads[more] | code >> 6 * more);
		while (more-- > 0)
			*end++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	}
	*end = '\0';
	return text;
}

static const char *category_of(const struct domain *domain, uint32_t number)
{
	const struct named_category *named = number ? domain->categories : NULL;
	while (named && named->number != number)
		named = named->next;
	return named ? named->name : domain->name;
}

/* Returns the audiences of the range. The caller frees *converted. */
static unsigned describe(const void *handle, const struct attributes *attributes,
			 struct record *record, char **converted)
{
	*converted = NULL;
	unsigned audiences = wanted_audiences(KPROF_TRACER_NVTX, NVTX_LEVEL);
	if (!audiences)
		return 0;
	static const struct attributes none;
	if (!attributes || attributes->size < sizeof(*attributes))
		attributes = &none;
	const char *name = NULL;
	int32_t type = attributes->message_type;
	if (type == MESSAGE_NARROW || type == MESSAGE_REGISTERED)
		name = attributes->message;
	if (type == MESSAGE_WIDE && !(name = *converted = narrow(attributes->message))) {
		dispatch_loss(-ENOBUFS, audiences);
		return 0;
	}
	record_begin_range(record, name && *name ? name : "(unnamed)",
			   category_of(domain_of(handle), attributes->category));
	return audiences;
}

static void domain_mark(const void *domain, const struct attributes *attributes)
{
	struct record record;
	char *converted;
	unsigned audiences = describe(domain, attributes, &record, &converted);
	if (audiences) {
		record.values.start_ns = record.values.end_ns = wall_offset_now_ns();
		frames_add_child(&record, audiences);
	}
	free(converted);
}

/* NCCL's calls are counted even while nobody wants its ranges. */
static void note_if_nccl(const void *domain, const struct attributes *attributes)
{
	if (!domain_of(domain)->is_nccl || !attributes || attributes->size < sizeof(*attributes) ||
	    (attributes->message_type != MESSAGE_NARROW &&
	     attributes->message_type != MESSAGE_REGISTERED))
		return;
	bool has_payloads = attributes->payload_type == PAYLOAD_TYPE_EXTENDED;
	nccl_note_begin(domain, attributes->message, has_payloads ? attributes->payloads : NULL,
			attributes->payload_count);
}

static int domain_push(const void *domain, const struct attributes *attributes)
{
	note_if_nccl(domain, attributes);
	struct record record;
	record.name = record.category = NULL;
	char *converted;
	unsigned audiences = describe(domain, attributes, &record, &converted);
	int depth = frames_begin_range(domain_of(domain), record.name, record.category, audiences);
	free(converted);
	return depth < 0 ? -1 : depth;
}

static int domain_pop(const void *domain)
{
	int depth = frames_end(frame_stack_find(), domain_of(domain));
	return depth < 0 ? -1 : depth;
}

static int keep_started(const struct record *record, unsigned audiences, uint64_t *id)
{
	size_t length = strnlen(record->name, LIMIT_NAME_BYTES + 1);
	if (length > LIMIT_NAME_BYTES)
		return -E2BIG;
	struct started *range = malloc(sizeof(*range) + length + 1);
	if (!range)
		return -ENOBUFS;
	*range = (struct started){.audiences = audiences, .record = *record};
	range->record.name = memcpy(range->name, record->name, length + 1);
	range->record.values.thread = frame_stack_thread();
	range->began_ns = clock_steady_ns();
	range->record.values.start_ns = range->began_ns + wall_offset_ns(range->began_ns);

	pthread_mutex_lock(&lock);
	int rc = -E2BIG;
	if (HASH_COUNT(started_ranges) < MAX_STARTED) {
		range->id = ++last_id;
		HASH_ADD(hh, started_ranges, id, sizeof(range->id), range);
		rc = HASH_ADDED(range) ? 0 : -ENOBUFS;
	}
	if (rc == 0)
		*id = range->id;
	pthread_mutex_unlock(&lock);
	if (rc < 0)
		free(range);
	return rc;
}

static uint64_t domain_start(const void *domain, const struct attributes *attributes)
{
	struct record record;
	char *converted;
	uint64_t id = UNWANTED;
	unsigned audiences = describe(domain, attributes, &record, &converted);
	int rc = audiences ? KEEPING_ERRNO(keep_started(&record, audiences, &id)) : 0;
	if (rc < 0)
		dispatch_loss(rc, audiences);
	free(converted);
	return id;
}

/* Such a range belongs to no thread's nesting, so all of it is self time. */
void nvtx_end(uint64_t id, const char *name)
{
	uint64_t now_ns = clock_steady_ns();
	if (id == UNWANTED || (id && id <= last_inherited_id))
		return;
	struct started *range;
	pthread_mutex_lock(&lock);
	HASH_FIND(hh, started_ranges, &id, sizeof(id), range);
	if (range)
		HASH_DELETE(hh, started_ranges, range);
	pthread_mutex_unlock(&lock);
	if (!range) {
		dispatch_loss(-ENOENT, wanted_audiences(KPROF_TRACER_NVTX, NVTX_LEVEL));
		return;
	}
	if (name && *name && strnlen(name, LIMIT_NAME_BYTES + 1) <= LIMIT_NAME_BYTES)
		range->record.name = name;
	struct record_values *values = &range->record.values;
	values->self_ns = now_ns - range->began_ns;
	values->end_ns = values->start_ns + values->self_ns;
	frames_dispatch(&range->record, range->audiences, range->began_ns);
	free(range);
}

static void range_end(uint64_t id)
{
	nvtx_end(id, NULL);
}

static void domain_end(const void *domain, uint64_t id)
{
	(void)domain;
	range_end(id);
}

void nvtx_mark(const void *domain, const char *name)
{
	domain_mark(domain, ATTRIBUTES(MESSAGE_NARROW, name));
}

int nvtx_push(const void *domain, const char *name)
{
	return domain_push(domain, ATTRIBUTES(MESSAGE_NARROW, name));
}

int nvtx_pop(const void *domain, const char *name)
{
	if (name && *name)
		frames_rename(domain_of(domain), name);
	return domain_pop(domain);
}

uint64_t nvtx_start(const void *domain, const char *name)
{
	return domain_start(domain, ATTRIBUTES(MESSAGE_NARROW, name));
}

static const char *intern_or_tell(const char *text)
{
	const char *lasting = text ? intern_text(text) : NULL;
	if (!lasting)
		tracer_note_degraded(&nvtx_tracer,
				     "some NVTX names were not kept: there was no room for them");
	return lasting;
}

static const char *register_narrow(const void *domain, const char *text)
{
	(void)domain;
	const char *lasting = intern_or_tell(text ? text : "");
	return lasting ? lasting : "(other)";
}

static const void *create_narrow(const char *name)
{
	char text[LIMIT_TEXT_BYTES + 1];
	snprintf(text, sizeof(text), "%s", name && *name ? name : "(unnamed)");
	const char *lasting = intern_or_tell(text);
	for (size_t i = 1; lasting && i < MAX_DOMAINS; i++) {
		const char *present = NULL;
		if (atomic_compare_exchange_strong(&domains[i].name, &present, lasting) ||
		    present == lasting) {
			domains[i].is_nccl = strcmp(lasting, NCCL_DOMAIN) == 0;
			return &domains[i];
		}
	}
	return domains;
}

static void domain_name_narrow(const void *handle, uint32_t number, const char *name)
{
	static atomic_uint total;
	struct domain *domain = domain_of(handle);
	char text[LIMIT_TEXT_BYTES + 1];
	snprintf(text, sizeof(text), "%s/%s", domain->name, name ? name : "");
	const char *lasting = intern_or_tell(text);
	if (!lasting || category_of(domain, number) == lasting || total >= MAX_NAMED_CATEGORIES)
		return;
	int program_errno = errno;
	struct named_category *named = malloc(sizeof(*named));
	errno = program_errno;
	if (!named)
		return;
	total++;
	*named = (struct named_category){domain->categories, number, lasting};
	while (!atomic_compare_exchange_weak(&domain->categories, &named->next, named))
		continue;
}

static const char *register_wide(const void *domain, const wchar_t *wide)
{
	char *text = narrow(wide);
	const char *handle = register_narrow(domain, text);
	free(text);
	return handle;
}

static const void *create_wide(const wchar_t *wide)
{
	char *name = narrow(wide);
	const void *domain = create_narrow(name);
	free(name);
	return domain;
}

static void domain_name_wide(const void *domain, uint32_t number, const wchar_t *wide)
{
	char *name = narrow(wide);
	domain_name_narrow(domain, number, name);
	free(name);
}

static void name_narrow(uint32_t number, const char *name)
{
	domain_name_narrow(NULL, number, name);
}

static void name_wide(uint32_t number, const wchar_t *name)
{
	domain_name_wide(NULL, number, name);
}

static int pop(void)
{
	return domain_pop(NULL);
}

/* The Ex, A and W forms of a call, which are all in the default domain. */
#define DEFINE_FORMS(type, verb, give)                             \
	static type verb##_ex(const struct attributes *attributes) \
	{                                                          \
		give domain_##verb(NULL, attributes);              \
	}                                                          \
	static type verb##_narrow(const char *text)                \
	{                                                          \
		give verb##_ex(ATTRIBUTES(MESSAGE_NARROW, text));  \
	}                                                          \
	static type verb##_wide(const wchar_t *text)               \
	{                                                          \
		give verb##_ex(ATTRIBUTES(MESSAGE_WIDE, text));    \
	}

DEFINE_FORMS(void, mark, (void))
DEFINE_FORMS(uint64_t, start, return )
DEFINE_FORMS(int, push, return )

typedef void (*hook)(void);

#define EXPORT_CALLBACKS 1
#define MODULE_CORE 1
#define MODULE_DOMAINS 5

struct callbacks {
	size_t size;
	/* The table holds the addresses of NVTX's function pointers. */
	int (*module_table)(int module, hook ***table, unsigned *last);
};

/* The functions are listed by NVTX's callback ids. */
static const hook core_hooks[] = {
	[1] = (hook)mark_ex,    [2] = (hook)mark_narrow,  [3] = (hook)mark_wide,
	[4] = (hook)start_ex,   [5] = (hook)start_narrow, [6] = (hook)start_wide,
	[7] = (hook)range_end,  [8] = (hook)push_ex,      [9] = (hook)push_narrow,
	[10] = (hook)push_wide, [11] = (hook)pop,         [12] = (hook)name_narrow,
	[13] = (hook)name_wide,
};
static const hook domain_hooks[] = {
	[1] = (hook)domain_mark,      [2] = (hook)domain_start,     [3] = (hook)domain_end,
	[4] = (hook)domain_push,      [5] = (hook)domain_pop,       [8] = (hook)domain_name_narrow,
	[9] = (hook)domain_name_wide, [10] = (hook)register_narrow, [11] = (hook)register_wide,
	[12] = (hook)create_narrow,   [13] = (hook)create_wide,
};

static bool install(const struct callbacks *callbacks, int module, const hook *hooks, size_t count)
{
	hook **table = NULL;
	unsigned last = 0;
	if (!callbacks->module_table(module, &table, &last) || !table)
		return false;
	for (size_t id = 1; id < count && id <= last; id++)
		if (hooks[id] && table[id])
			*table[id] = hooks[id];
	return true;
}

/* NVTX asks for the hooks only at the program's first call to it. */
static atomic_bool hooked;

static bool is_hooked(void)
{
	return hooked;
}

static int start_span(void *context)
{
	const struct tracer_span_context *span = context;
	wanted_start_profiling(KPROF_TRACER_NVTX, span->level);
	return 0;
}

static int stop_span(void *context)
{
	(void)context;
	wanted_stop_profiling(KPROF_TRACER_NVTX);
	return 0;
}

struct tracer nvtx_tracer = {
	.profiler_bit = KPROF_TRACER_NVTX,
	.span_calls = {.start = start_span, .stop = stop_span},
	.is_hooked = is_hooked,
};

static int initialize(const void *(*export_table)(uint32_t id))
{
	__typeof__(initialize) *first_copy = first_loaded_copy_find("InitializeInjectionNvtx2");
	if (first_copy)
		return first_copy(export_table);
	const struct callbacks *callbacks = export_table ? export_table(EXPORT_CALLBACKS) : NULL;
	if (!callbacks || callbacks->size < sizeof(*callbacks) ||
	    !install(callbacks, MODULE_CORE, core_hooks, ARRAY_LENGTH(core_hooks)))
		return 0;
	install(callbacks, MODULE_DOMAINS, domain_hooks, ARRAY_LENGTH(domain_hooks));
	hooked = true;
	return 1;
}

int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id))
{
	return KEEPING_ERRNO(initialize(export_table));
}

/* The table is left as it is: another thread of the parent may have been changing it. */
static void begin_child(void)
{
	inherited_keep(started_ranges);
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	started_ranges = NULL;
	last_inherited_id = last_id;
}

static __attribute__((constructor(102))) void begin_process(void)
{
	pthread_atfork(NULL, NULL, begin_child);
}

static __attribute__((destructor(102))) void end_process(void)
{
	if (pthread_mutex_trylock(&lock) != 0)
		return;
	for (const struct started *range = started_ranges; range; range = range->hh.next)
		dispatch_loss_at(-ERANGE, range->audiences & AUDIENCE_STREAM,
				 range->record.values.start_ns);
	pthread_mutex_unlock(&lock);
}
