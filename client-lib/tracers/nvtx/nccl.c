/*
 * Turns NCCL's ranges into counts and calls. A range is named after NCCL's function. One that moves
 * data has its payload at the begin, so it is counted even if it never returns. One that creates a
 * communicator has it at the end, since the hash is not known before.
 */
#include "client-lib/tracers/nvtx/nccl.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/wall_offset.h"
#include "client-lib/collectives/matching.h"
#include "client-lib/process/process.h"
#include "client-lib/process/switches.h"
#include "client-lib/tracers/nvtx/nvtx.h"

/* What a function whose name starts with ncclComm does to a communicator. */
enum change {
	CHANGE_NONE,
	CHANGE_CREATES,
	/* It makes one from another, and its payload has the size and the rank of that other. */
	CHANGE_DERIVES,
	CHANGE_ENDS,
};

/* A thread's state fits the value of a key, so it takes no memory. */
union thread_state {
	void *value;
	struct {
		uint32_t group;
		uint16_t group_depth;
		/* This is the enum change of the function that the thread entered last. */
		uint16_t change;
	};
};

_Static_assert(sizeof(union thread_state) == sizeof(void *), "the state fits a pointer");

static pthread_key_t key;
static bool have_key;

static bool skip_prefix(const char **text, const char *prefix)
{
	if (strncmp(*text, prefix, strlen(prefix)) != 0)
		return false;
	*text += strlen(prefix);
	return true;
}

static enum change change_of(const char *verb)
{
	if (skip_prefix(&verb, "Init"))
		return CHANGE_CREATES;
	if (strcmp(verb, "Split") == 0 || strcmp(verb, "Shrink") == 0 || strcmp(verb, "Grow") == 0)
		return CHANGE_DERIVES;
	if (strcmp(verb, "Destroy") == 0 || strcmp(verb, "Abort") == 0)
		return CHANGE_ENDS;
	return CHANGE_NONE;
}

static void note_full_table(void)
{
	static atomic_bool noted;
	if (!atomic_exchange(&noted, true))
		tracer_note_degraded(&nvtx_tracer,
				     "some NCCL calls are not counted: the process has "
				     "too many communicators");
}

static uint32_t count_or_zero(uint64_t value)
{
	return value <= INT32_MAX ? (uint32_t)value : 0;
}

static void note_change(enum change change, const uint64_t fields[NCCL_FIELD_COUNT])
{
	/* A communicator that is still being made in the background has no hash yet. */
	uint64_t id = fields[NCCL_FIELD_COMMUNICATOR];
	if (change == CHANGE_NONE || id == 0)
		return;
	/* ncclCommInitAll makes all the ranks in one process. */
	uint32_t devices = count_or_zero(fields[NCCL_FIELD_DEVICES]);
	uint32_t size = change == CHANGE_DERIVES ? 0 : count_or_zero(fields[NCCL_FIELD_RANKS]);
	uint32_t rank = count_or_zero(fields[NCCL_FIELD_RANK]);
	uint64_t time_ns = wall_offset_now_ns();
	bool has_room = true;
	process_start();
	lock_acquire();
	if (change == CHANGE_ENDS)
		communicators_note_ended(id, size, rank, time_ns);
	else
		has_room = communicators_note_created(id, devices ?: size, rank, devices ?: 1,
						      time_ns);
	lock_release();
	if (!has_room)
		note_full_table();
}

static void note_call(const char *name, uint32_t group, const uint64_t fields[NCCL_FIELD_COUNT])
{
	/* Each operation has a second function, such as ncclAllReduceConfig. */
	const char *suffix = strstr(name, "Config");
	enum collective_operation operation =
		collective_operation_find(name, suffix ? (size_t)(suffix - name) : strlen(name));
	if (operation > COLLECTIVE_RECV || fields[NCCL_FIELD_BYTES] == VALUE_UNKNOWN)
		return;
	struct collective_call call = {
		.communicator = fields[NCCL_FIELD_COMMUNICATOR],
		.time_ns = wall_offset_now_ns(),
		.bytes = fields[NCCL_FIELD_BYTES],
		.group = group,
		.operation = operation,
	};
	bool is_recorded = switches_is_sending(call.time_ns);
	process_start();
	lock_acquire();
	bool has_room = communicators_count(&call, fields[NCCL_FIELD_PEER]);
	if (has_room && is_recorded)
		matching_add_call(&call);
	lock_release();
	if (!has_room)
		note_full_table();
}

static bool is_wanted(void)
{
	return have_key && (switches_is_tracing(FAMILY_GPU) || switches_is_tracing(FAMILY_RANGE));
}

static void enter_group(union thread_state *state, const char *verb)
{
	static atomic_uint_least32_t last_group;
	if (strcmp(verb, "Start") == 0 && state->group_depth++ == 0)
		state->group = ++last_group;
	/* ncclGroupSimulateEnd ends a group too. */
	else if (strstr(verb, "End") && state->group_depth && --state->group_depth == 0)
		state->group = 0;
}

void nccl_note_begin(const void *domain, const char *name, const struct nvtx_payload *payloads,
		     size_t count)
{
	if (!name || !skip_prefix(&name, "nccl") || !is_wanted())
		return;
	int program_errno = errno;
	union thread_state state = {pthread_getspecific(key)};
	uint64_t fields[NCCL_FIELD_COUNT];
	bool is_described = nvtx_schemas_read_nccl(domain, payloads, count, fields);
	if (skip_prefix(&name, "Group")) {
		enter_group(&state, name);
		pthread_setspecific(key, state.value);
	} else if (skip_prefix(&name, "Comm")) {
		state.change = is_described ? CHANGE_NONE : change_of(name);
		pthread_setspecific(key, state.value);
		if (is_described)
			note_change(change_of(name), fields);
	} else if (is_described) {
		note_call(name, state.group, fields);
	}
	errno = program_errno;
}

void nccl_note_end(const void *domain, const struct nvtx_payload *payloads, size_t count)
{
	uint64_t fields[NCCL_FIELD_COUNT];
	if (!nvtx_schemas_read_nccl(domain, payloads, count, fields) || !is_wanted())
		return;
	int program_errno = errno;
	union thread_state state = {pthread_getspecific(key)};
	note_change(state.change, fields);
	state.change = CHANGE_NONE;
	pthread_setspecific(key, state.value);
	errno = program_errno;
}

static __attribute__((constructor(102))) void begin_process(void)
{
	have_key = pthread_key_create(&key, NULL) == 0;
}
