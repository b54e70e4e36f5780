/* The profiler object: it takes its tracers through spans, when told to or by a schedule. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "client-lib/base/inherited.h"
#include "client-lib/base/keeping_errno.h"
#include "client-lib/base/sized.h"
#include "client-lib/capture/capture.h"
#include "client-lib/capture/result.h"
#include "client-lib/process/switches.h"
#include "client-lib/process/tracer.h"

#define MAX_CUSTOM_TRACERS 16
#define DEFAULT_MAX_RECORDS 1000000

enum activity {
	ACTIVITY_NONE,
	ACTIVITY_WARMING, /* the tracers run, but no span is open */
	ACTIVITY_RECORDING,
};

struct slot {
	struct kprof_tracer calls;
	enum kprof_tracers bit;
	/* It is NULL for a tracer that the program has added. */
	const struct tracer *built_in;
	bool prepared;
};

struct kprof_profiler {
	struct kprof_profiler_options options;
	/* These are the options' tracers, less any that was only a default and cannot be used. */
	unsigned tracers;
	struct tracer_span_context span_context;
	size_t custom_count;
	size_t slot_count;
	struct slot slots[TRACERS_MAX + MAX_CUSTOM_TRACERS];
	bool prepared;
	bool started;
	uint64_t step;
	enum activity activity;
};

/* Only the thread that has set this flag may use the two pointers below. */
static atomic_bool in_call;
static struct kprof_profiler *current;
static struct kprof_result *open_result;

/* The parent's profiler is left as it is: its tracers' devices are not the child's. */
static void begin_child(void)
{
	inherited_keep(current);
	inherited_keep(open_result);
	current = NULL;
	open_result = NULL;
	in_call = false;
	capture_after_fork();
}

static __attribute__((constructor(102))) void begin_process(void)
{
	pthread_atfork(NULL, NULL, begin_child);
}

static unsigned all_tracer_bits(void)
{
	unsigned bits = KPROF_TRACER_CUSTOM;
	for (size_t i = 0; tracer_list[i]; i++)
		bits |= tracer_list[i]->profiler_bit;
	return bits;
}

static void add_built_in_tracers(struct kprof_profiler *profiler)
{
	uint32_t level = profiler->options.level;
	profiler->span_context.level = level ? level : switches_level();
	for (size_t i = 0; tracer_list[i]; i++) {
		const struct tracer *tracer = tracer_list[i];
		struct slot *slot = &profiler->slots[profiler->slot_count++];
		*slot = (struct slot){.calls = tracer->span_calls,
				      .bit = tracer->profiler_bit,
				      .built_in = tracer};
		slot->calls.context = &profiler->span_context;
	}
}

static int create(const struct kprof_profiler_options *options, struct kprof_profiler **out)
{
	struct kprof_profiler_options spare = {0};
	options = options ? sized_read(options, &spare, sizeof(spare)) : &spare;
	if (!out || !options || options->tracers & ~all_tracer_bits() ||
	    (!options->record_steps &&
	     (options->skip_steps || options->warmup_steps || options->repeat)))
		return -EINVAL;
	if (current)
		return -EBUSY;
	struct kprof_profiler *profiler = calloc(1, sizeof(*profiler));
	if (!profiler)
		return -ENOMEM;
	profiler->options = *options;
	if (!options->max_records)
		profiler->options.max_records = DEFAULT_MAX_RECORDS;
	profiler->tracers = options->tracers ? options->tracers : all_tracer_bits();
	add_built_in_tracers(profiler);
	*out = current = profiler;
	return 0;
}

static int add_tracer(struct kprof_profiler *profiler, const struct kprof_tracer *tracer,
		      enum kprof_ownership ownership)
{
	struct kprof_tracer spare;
	tracer = sized_read(tracer, &spare, sizeof(spare));
	if (!tracer || (ownership != KPROF_BORROWED && ownership != KPROF_OWNED))
		return -EINVAL;
	if (profiler->prepared)
		return -EPROTO;
	if (profiler->custom_count == MAX_CUSTOM_TRACERS)
		return -E2BIG;
	struct kprof_tracer calls = *tracer;
	if (ownership == KPROF_BORROWED)
		calls.destroy = NULL;
	profiler->slots[profiler->slot_count++] =
		(struct slot){.calls = calls, .bit = KPROF_TRACER_CUSTOM};
	profiler->custom_count++;
	return 0;
}

static int call(const struct kprof_profiler *profiler, const struct slot *slot,
		int (*function)(void *))
{
	int rc = function && profiler->tracers & slot->bit ? function(slot->calls.context) : 0;
	return rc > 0 ? -EIO : rc;
}

/* Calls the first `count` tracers. It goes on after a failure, and returns the first error. */
#define CALL_EACH(profiler, count, operation)                                    \
	({                                                                       \
		int first_rc_ = 0;                                               \
		for (size_t i_ = 0; i_ < (count); i_++) {                        \
			const struct slot *slot_ = &(profiler)->slots[i_];       \
			int rc_ = call(profiler, slot_, slot_->calls.operation); \
			first_rc_ = first_rc_ ? first_rc_ : rc_;                 \
		}                                                                \
		first_rc_;                                                       \
	})

static int prepare(struct kprof_profiler *profiler)
{
	if (profiler->started)
		return -EPROTO;
	for (size_t i = 0; i < profiler->slot_count; i++) {
		struct slot *slot = &profiler->slots[i];
		int rc = slot->prepared ? 0 : call(profiler, slot, slot->calls.prepare);
		if (rc < 0 && slot->built_in && !profiler->options.tracers)
			profiler->tracers &= ~slot->bit;
		else if (rc < 0)
			return rc;
		slot->prepared = true;
	}
	profiler->prepared = true;
	return 0;
}

static int stop_tracers(const struct kprof_profiler *profiler, size_t count)
{
	int stopped = CALL_EACH(profiler, count, stop);
	int collected = CALL_EACH(profiler, count, collect);
	return stopped ? stopped : collected;
}

/* Starts all the tracers, or after a failure leaves none running. */
static int start_tracers(const struct kprof_profiler *profiler)
{
	/* Otherwise work that was launched earlier would run in the span. */
	int rc = CALL_EACH(profiler, profiler->slot_count, synchronize);
	for (size_t i = 0; rc == 0 && i < profiler->slot_count; i++) {
		rc = call(profiler, &profiler->slots[i], profiler->slots[i].calls.start);
		if (rc < 0)
			stop_tracers(profiler, i);
	}
	return rc;
}

static int begin_activity(struct kprof_profiler *profiler, enum activity activity)
{
	if (activity == ACTIVITY_NONE)
		return 0;
	struct kprof_result *result = NULL;
	if (activity == ACTIVITY_RECORDING && !(result = result_new(profiler->options.max_records)))
		return -ENOMEM;
	int rc = start_tracers(profiler);
	if (rc < 0) {
		kprof_result_free(result);
		return rc;
	}
	profiler->activity = activity;
	if (result)
		capture_open(open_result = result);
	return 0;
}

static unsigned tracers_that_ran(const struct kprof_profiler *profiler)
{
	unsigned bits = 0;
	for (size_t i = 0; i < profiler->slot_count; i++) {
		const struct tracer *tracer = profiler->slots[i].built_in;
		if (!tracer || !tracer->is_hooked || tracer->is_hooked())
			bits |= profiler->slots[i].bit;
	}
	return profiler->tracers & bits;
}

static int end_activity(struct kprof_profiler *profiler, struct kprof_result **out)
{
	if (profiler->activity == ACTIVITY_NONE)
		return 0;
	profiler->activity = ACTIVITY_NONE;
	int synchronized = CALL_EACH(profiler, profiler->slot_count, synchronize);
	if (open_result)
		capture_end();
	int rc = stop_tracers(profiler, profiler->slot_count);
	rc = synchronized ? synchronized : rc;
	if (!open_result)
		return rc;

	if (rc < 0)
		capture_warn("a tracer failed as the span was closed");
	struct kprof_result *result = capture_close();
	result_summary(result)->tracers = tracers_that_ran(profiler);
	open_result = NULL;
	if (out)
		*out = result;
	else
		kprof_result_free(result);
	return rc;
}

static uint64_t cycle_steps(const struct kprof_profiler_options *options)
{
	return (uint64_t)options->skip_steps + options->warmup_steps + options->record_steps;
}

static enum activity activity_at(const struct kprof_profiler_options *options, uint64_t step)
{
	if (!options->record_steps)
		return ACTIVITY_RECORDING;
	uint64_t place = step % cycle_steps(options);
	if (place < options->skip_steps ||
	    (options->repeat && step / cycle_steps(options) >= options->repeat))
		return ACTIVITY_NONE;
	return place - options->skip_steps < options->warmup_steps ? ACTIVITY_WARMING
								   : ACTIVITY_RECORDING;
}

static int start(struct kprof_profiler *profiler)
{
	if (!profiler->prepared || profiler->started)
		return -EPROTO;
	profiler->step = 0;
	int rc = begin_activity(profiler, activity_at(&profiler->options, 0));
	profiler->started = rc == 0;
	return rc;
}

static int step(struct kprof_profiler *profiler, struct kprof_result **result)
{
	const struct kprof_profiler_options *options = &profiler->options;
	if (!profiler->started || !options->record_steps)
		return -EPROTO;
	enum activity next = activity_at(options, ++profiler->step);
	if (next == profiler->activity && profiler->step % cycle_steps(options))
		return 0;
	int ended = end_activity(profiler, result);
	int begun = begin_activity(profiler, next);
	return ended ? ended : begun;
}

static int stop(struct kprof_profiler *profiler, struct kprof_result **result)
{
	if (!profiler->started)
		return -EPROTO;
	profiler->started = false;
	return end_activity(profiler, result);
}

static int destroy(struct kprof_profiler *profiler)
{
	end_activity(profiler, NULL);
	for (size_t i = profiler->slot_count; i-- > 0;)
		if (profiler->slots[i].calls.destroy)
			profiler->slots[i].calls.destroy(profiler->slots[i].calls.context);
	free(profiler);
	current = NULL;
	return 0;
}

static int leave(int rc)
{
	in_call = false;
	return rc;
}

/* A lock would not do, since a tracer that calls back in would wait for itself. */
#define EXCLUSIVELY(action) \
	(atomic_exchange(&in_call, true) ? -EBUSY : leave(KEEPING_ERRNO(action)))
#define ON_CURRENT(profiler, action) \
	EXCLUSIVELY((profiler) && (profiler) == current ? (action) : -EINVAL)

int kprof_profiler_create(const struct kprof_profiler_options *options,
			  struct kprof_profiler **profiler)
{
	return EXCLUSIVELY(create(options, profiler));
}

int kprof_profiler_add_tracer(struct kprof_profiler *profiler, const struct kprof_tracer *tracer,
			      enum kprof_ownership ownership)
{
	return ON_CURRENT(profiler, add_tracer(profiler, tracer, ownership));
}

int kprof_profiler_prepare(struct kprof_profiler *profiler)
{
	return ON_CURRENT(profiler, prepare(profiler));
}

int kprof_profiler_start(struct kprof_profiler *profiler)
{
	return ON_CURRENT(profiler, start(profiler));
}

int kprof_profiler_step(struct kprof_profiler *profiler, struct kprof_result **result)
{
	if (result)
		*result = NULL;
	return ON_CURRENT(profiler, step(profiler, result));
}

int kprof_profiler_stop(struct kprof_profiler *profiler, struct kprof_result **result)
{
	if (result)
		*result = NULL;
	return ON_CURRENT(profiler, stop(profiler, result));
}

int kprof_profiler_free(struct kprof_profiler *profiler)
{
	return profiler ? ON_CURRENT(profiler, destroy(profiler)) : 0;
}
