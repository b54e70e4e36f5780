/*
 * A profiler for programs that measure themselves, such as autotuners and benchmarks. It needs no
 * daemon. The conventions are those of kprof.h.
 *
 *     kprof_profiler_create(NULL, &profiler);
 *     kprof_profiler_prepare(profiler);
 *     kprof_profiler_start(profiler);
 *     ...
 *     kprof_profiler_stop(profiler, &result);
 *     struct kprof_statistics gemm = {.size = sizeof(gemm)};
 *     kprof_result_find(result, "gemm", KPROF_MATCH_PART, &gemm);
 */
#ifndef KPROF_PROFILER_H
#define KPROF_PROFILER_H

#include "kprof.h"

#ifdef __cplusplus
extern "C" {
#endif

struct kprof_profiler;
struct kprof_result;

/* Kernels and copies that the program reports itself are in every result. */
enum kprof_tracers {
	KPROF_TRACER_HOST = 1 << 0,  /* the ranges of kprof.h */
	KPROF_TRACER_NVTX = 1 << 1,  /* those of NVTX, if NVTX_INJECTION64_PATH names libkprof */
	KPROF_TRACER_GPU = 1 << 2,   /* CUPTI */
	KPROF_TRACER_CUSTOM = 1 << 3 /* those of kprof_profiler_add_tracer */
};

struct kprof_profiler_options {
	uint32_t size;
	/* Bits of enum kprof_tracers. Default: all, and the GPU only if CUPTI can be used. */
	uint32_t tracers;
	/* Ranges up to this level are recorded. The default is that of kprof_level_set. */
	uint32_t level;
	/* How many records a result keeps: 1,000,000 by default. Its statistics count them all. */
	uint32_t max_records;
	/* A cycle of kprof_profiler_step. With no steps to record there is no schedule. */
	uint32_t skip_steps;
	uint32_t warmup_steps;
	uint32_t record_steps;
	/* The schedule has this many cycles. By default it has no end. */
	uint32_t repeat;
};

/*
 * Any thread may call these, one at a time: a call that meets another is -EBUSY. A call out of
 * order is -EPROTO and changes nothing. A profiler that was freed, or is a parent process's, is
 * -EINVAL.
 */

/* Creates a profiler. `options` may be NULL. Returns -EBUSY while another profiler exists. */
KPROF_API int kprof_profiler_create(const struct kprof_profiler_options *options,
				    struct kprof_profiler **profiler);
/*
 * Prepares the tracers, which is needed once before the first start. Returns -ENODEV if the GPU was
 * asked for and CUPTI cannot be used.
 */
KPROF_API int kprof_profiler_prepare(struct kprof_profiler *profiler);
/* Waits for the devices and opens a span; with a schedule, begins its first step instead. */
KPROF_API int kprof_profiler_start(struct kprof_profiler *profiler);
/*
 * kprof_profiler_step goes on to the next step of the schedule, and kprof_profiler_stop ends
 * profiling. Unless `result` is NULL, both set *result: to the result of the span that they closed,
 * which the caller frees, or else to NULL. Closing waits for the devices. If a tracer fails at
 * that, its error is returned, and the span is closed and has a result all the same.
 */
KPROF_API int kprof_profiler_step(struct kprof_profiler *profiler, struct kprof_result **result);
KPROF_API int kprof_profiler_stop(struct kprof_profiler *profiler, struct kprof_result **result);
/* Stops the profiler if need be, and frees it. NULL is allowed. */
KPROF_API int kprof_profiler_free(struct kprof_profiler *profiler);

/*
 * Returns 0 if CUPTI can be used in this process, or else -ENODEV. Unless `reason` is NULL, *reason
 * then says why, in a text that lives as long as the process. It loads and starts CUPTI to find
 * out.
 */
KPROF_API int kprof_cupti_check(const char **reason);

/*
 * A source of records, such as a device of your own. Each function is optional, is called on the
 * thread that calls the profiler, and returns 0 or a negative errno. Each span is
 *
 *     synchronize, start, ..., synchronize, stop, collect
 *
 * and so is a warm-up. Report work with kprof_kernel_record and its like, at the latest in collect.
 */
struct kprof_tracer {
	uint32_t size;
	uint32_t reserved;
	void *context;
	/* Each kprof_profiler_prepare calls it, until it has succeeded once. */
	int (*prepare)(void *context);
	int (*start)(void *context);
	/* Waits until the work that has been launched is finished. */
	int (*synchronize)(void *context);
	int (*stop)(void *context);
	int (*collect)(void *context);
	/* It is called when the profiler is freed, if that owns the tracer. */
	void (*destroy)(void *context);
};

enum kprof_ownership {
	KPROF_BORROWED, /* the context must outlive the profiler */
	KPROF_OWNED
};

/*
 * Adds a copy of the tracer. Call it before kprof_profiler_prepare. After a failure the tracer is
 * still yours. Returns -E2BIG if 16 have been added already.
 */
KPROF_API int kprof_profiler_add_tracer(struct kprof_profiler *profiler,
					const struct kprof_tracer *tracer,
					enum kprof_ownership ownership);

/*
 * A result holds what started in its span and had ended by the span's end. It outlives the
 * profiler. The calls below fill in a struct whose size you have set; its pointers last until the
 * result is cleared or freed.
 */

/* This stands for a number that is not known. */
#define KPROF_UNKNOWN UINT64_MAX

struct kprof_summary {
	uint32_t size;
	/* What `kprofctl --span` takes. Each process numbers its spans from 0. */
	uint32_t span;
	const char *version;
	/* It says why the result may lack something that is not counted below, or is NULL. */
	const char *warning;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t kernel_total_ns;
	uint64_t kernel_count;
	/* The indexes of kprof_result_kernel and kprof_result_record are below these. */
	uint64_t kernel_names;
	uint64_t records;
	/* These came after max_records. They are in the statistics, but were not kept. */
	uint64_t records_omitted;
	/* These are neither in the statistics nor among the records. */
	uint64_t dropped;
	uint64_t invalid;
	/* The process's CPU time over the span's length: 2.0 is two busy cores. */
	double process_cpu;
	/* The busy share of all cores, 0 to 1. NAN if the span was too short to tell. */
	double system_cpu;
	/*
	 * It has a bit for each tracer that ran. NVTX's is set only once NVTX has called libkprof.
	 */
	uint32_t tracers;
	uint32_t reserved;
};

struct kprof_statistics {
	uint32_t size;
	/* The statistics cover this many different kernels. */
	uint32_t names;
	/* This is the name of the first of them. */
	const char *name;
	uint64_t count;
	uint64_t total_ns;
	uint64_t min_ns;
	uint64_t avg_ns;
	uint64_t max_ns;
};

enum kprof_kind {
	KPROF_KIND_KERNEL,
	KPROF_KIND_COPY,
	KPROF_KIND_FILL,
	KPROF_KIND_RANGE
};

struct kprof_record {
	uint32_t size;
	uint32_t kind; /* enum kprof_kind */
	const char *name;
	uint64_t start_ns;
	uint64_t end_ns;
	const struct kprof_metric *metrics;
	size_t metric_count;
	/* Only a range has these. Otherwise they are NULL and KPROF_UNKNOWN. */
	const char *category;
	uint64_t thread;
	uint64_t depth;
	uint64_t self_ns;
	/* Kernels, copies and memsets have these. Each may be KPROF_UNKNOWN. */
	uint64_t device;
	uint64_t stream;
	uint64_t correlation;
	uint64_t bytes;
	uint64_t registers;
	uint64_t shared_bytes;
	/* These are zeros if they are not known. */
	uint32_t grid[3];
	uint32_t block[3];
};

enum kprof_match {
	KPROF_MATCH_WHOLE,
	KPROF_MATCH_PART
};

KPROF_API int kprof_result_summary(const struct kprof_result *result,
				   struct kprof_summary *summary);
/*
 * Gives the statistics of all kernels whose name is, or contains, `name`. CUPTI's names are
 * mangled, so use a part. Returns -ENOENT if there is none.
 */
KPROF_API int kprof_result_find(const struct kprof_result *result, const char *name,
				enum kprof_match match, struct kprof_statistics *statistics);
/*
 * Kernels are sorted by largest total, and records by start. An index past the last gives -ENOENT.
 */
KPROF_API int kprof_result_kernel(const struct kprof_result *result, uint64_t index,
				  struct kprof_statistics *statistics);
KPROF_API int kprof_result_record(const struct kprof_result *result, uint64_t index,
				  struct kprof_record *record);
/* Forgets the records, statistics and counts, and frees their memory. NULL is allowed. */
KPROF_API void kprof_result_clear(struct kprof_result *result);
/* Frees the result. NULL is allowed. */
KPROF_API void kprof_result_free(struct kprof_result *result);

#ifdef __cplusplus
}
#endif

#endif
