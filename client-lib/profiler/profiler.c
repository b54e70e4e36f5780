/* The profiler object: it takes its tracers through spans, when told to or by a schedule. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "client-lib/base/keeping_errno.h"
#include "client-lib/base/sized.h"
#include "client-lib/capture/capture.h"
#include "client-lib/capture/result.h"
#include "client-lib/process/runtime.h"
#include "client-lib/tracers/cupti/injection.h"
#include "client-lib/tracers/host/frames.h"
#include "client-lib/tracers/nvtx/nvtx.h"

#define ALL_TRACERS (KPROF_TRACER_HOST | KPROF_TRACER_NVTX | KPROF_TRACER_GPU | KPROF_TRACER_CUSTOM)
#define OWN_TRACERS 3
#define MAX_TRACERS (OWN_TRACERS + 16)
#define DEFAULT_MAX_RECORDS 1000000

enum activity {
	ACTIVITY_NONE,
	ACTIVITY_WARMING, /* the tracers run, but no span is open */
	ACTIVITY_RECORDING,
};

struct slot {
	struct kprof_tracer calls;
	enum kprof_tracers type;
	bool prepared;
};

/* The context of the host's tracer and of NVTX's. */
struct range_tracer {
	enum kprof_tracers type;
	uint32_t level;
};

struct kprof_profiler {
	struct kprof_profiler_options options;
	/* The options' tracers, without a GPU that was not insisted on and cannot be used. */
	unsigned tracers;
	struct range_tracer host;
	struct range_tracer nvtx;
	size_t slot_count;
	struct slot slots[MAX_TRACERS];
	bool prepared;
	bool started;
	uint64_t step;
	enum activity activity;
};

/* Whoever has set this may use the rest. */
static atomic_bool in_call;
static struct kprof_profiler *alive;
static struct kprof_result *filling;

/* The parent's profiler is left as it is: its tracers' devices are not the child's. */
static void begin_child(void)
{
	runtime_keep_inherited(alive);
	runtime_keep_inherited(filling);
	alive = NULL;
	filling = NULL;
	in_call = false;
	capture_forget();
}

static __attribute__((constructor(102))) void begin_process(void)
{
	pthread_atfork(NULL, NULL, begin_child);
}

static int start_ranges(void *context)
{
	const struct range_tracer *tracer = context;
	frames_start_profiling(tracer->type, tracer->level);
	return 0;
}

static int stop_ranges(void *context)
{
	frames_stop_profiling(((const struct range_tracer *)context)->type);
	return 0;
}

static void add_slot(struct kprof_profiler *profiler, enum kprof_tracers type,
		     struct kprof_tracer calls)
{
	profiler->slots[profiler->slot_count++] = (struct slot){.calls = calls, .type = type};
}

static void add_range_tracer(struct kprof_profiler *profiler, struct range_tracer *tracer,
			     enum kprof_tracers type)
{
	uint32_t level = profiler->options.level;
	*tracer = (struct range_tracer){type, level ? level : runtime_level()};
	add_slot(profiler, type,
		 (struct kprof_tracer){
			 .context = tracer, .start = start_ranges, .stop = stop_ranges});
}

static int create(const struct kprof_profiler_options *options, struct kprof_profiler **out)
{
	struct kprof_profiler_options spare = {0};
	options = options ? sized_read(options, &spare, sizeof(spare)) : &spare;
	if (!out || !options || options->tracers & ~ALL_TRACERS ||
	    (!options->record_steps &&
	     (options->skip_steps || options->warmup_steps || options->repeat)))
		return -EINVAL;
	if (alive)
		return -EBUSY;
	struct kprof_profiler *profiler = calloc(1, sizeof(*profiler));
	if (!profiler)
		return -ENOMEM;
	profiler->options = *options;
	if (!options->max_records)
		profiler->options.max_records = DEFAULT_MAX_RECORDS;
	profiler->tracers = options->tracers ? options->tracers : ALL_TRACERS;
	add_range_tracer(profiler, &profiler->host, KPROF_TRACER_HOST);
	add_range_tracer(profiler, &profiler->nvtx, KPROF_TRACER_NVTX);
	add_slot(profiler, KPROF_TRACER_GPU, gpu_span_tracer);
	*out = alive = profiler;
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
	if (profiler->slot_count == MAX_TRACERS)
		return -E2BIG;
	struct kprof_tracer calls = *tracer;
	if (ownership == KPROF_BORROWED)
		calls.destroy = NULL;
	add_slot(profiler, KPROF_TRACER_CUSTOM, calls);
	return 0;
}

static int call(const struct kprof_profiler *profiler, const struct slot *slot,
		int (*function)(void *))
{
	int rc = function && profiler->tracers & slot->type ? function(slot->calls.context) : 0;
	return rc > 0 ? -EIO : rc;
}

/* Goes on after a failure, and gives the first. */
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
		if (rc < 0 && slot->type == KPROF_TRACER_GPU && !profiler->options.tracers)
			profiler->tracers &= ~KPROF_TRACER_GPU;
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

/* All of them, or none. */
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
		capture_open(filling = result);
	return 0;
}

static unsigned tracers_that_ran(const struct kprof_profiler *profiler)
{
	unsigned absent = (profiler->slot_count > OWN_TRACERS ? 0 : KPROF_TRACER_CUSTOM) |
			  (nvtx_is_hooked() ? 0 : KPROF_TRACER_NVTX);
	return profiler->tracers & ~absent;
}

static int end_activity(struct kprof_profiler *profiler, struct kprof_result **out)
{
	if (profiler->activity == ACTIVITY_NONE)
		return 0;
	profiler->activity = ACTIVITY_NONE;
	int synchronized = CALL_EACH(profiler, profiler->slot_count, synchronize);
	if (filling)
		capture_end();
	int rc = stop_tracers(profiler, profiler->slot_count);
	rc = synchronized ? synchronized : rc;
	if (!filling)
		return rc;

	if (rc < 0)
		capture_warn("a tracer failed as the span was closed");
	struct kprof_result *result = capture_close();
	result_summary(result)->tracers = tracers_that_ran(profiler);
	filling = NULL;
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
	alive = NULL;
	return 0;
}

static int leave(int rc)
{
	in_call = false;
	return rc;
}

/* Not a lock, since a tracer that calls back in would wait for itself. */
#define ALONE(action) (atomic_exchange(&in_call, true) ? -EBUSY : leave(KEEPING_ERRNO(action)))
#define ON_ALIVE(profiler, action) ALONE((profiler) && (profiler) == alive ? (action) : -EINVAL)

int kprof_profiler_create(const struct kprof_profiler_options *options,
			  struct kprof_profiler **profiler)
{
	return ALONE(create(options, profiler));
}

int kprof_profiler_add_tracer(struct kprof_profiler *profiler, const struct kprof_tracer *tracer,
			      enum kprof_ownership ownership)
{
	return ON_ALIVE(profiler, add_tracer(profiler, tracer, ownership));
}

int kprof_profiler_prepare(struct kprof_profiler *profiler)
{
	return ON_ALIVE(profiler, prepare(profiler));
}

int kprof_profiler_start(struct kprof_profiler *profiler)
{
	return ON_ALIVE(profiler, start(profiler));
}

int kprof_profiler_step(struct kprof_profiler *profiler, struct kprof_result **result)
{
	if (result)
		*result = NULL;
	return ON_ALIVE(profiler, step(profiler, result));
}

int kprof_profiler_stop(struct kprof_profiler *profiler, struct kprof_result **result)
{
	if (result)
		*result = NULL;
	return ON_ALIVE(profiler, stop(profiler, result));
}

int kprof_profiler_free(struct kprof_profiler *profiler)
{
	return profiler ? ON_ALIVE(profiler, destroy(profiler)) : 0;
}

int kprof_cupti_check(const char **reason)
{
	int program_errno = errno;
	const char *obstacle = gpu_tracer_obstacle();
	errno = program_errno;
	if (reason)
		*reason = obstacle;
	return obstacle ? -ENODEV : 0;
}
