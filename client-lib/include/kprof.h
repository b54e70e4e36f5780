/*
 * libkprof: report kernels, copies, devices and host ranges to kprofd. For C and C++; link with
 * -lkprof. kprof_profiler.h has what a program needs to measure itself.
 *
 * No set-up is needed, and any thread may call anything, though not from a signal handler. Strings
 * are copied. Calls return 0 or a negative errno, and leave errno alone. None but kprof_flush waits
 * for the daemon.
 *
 * Each struct starts with its own size, so that fields can be appended in later versions. Zero the
 * rest: a field left at zero takes its default.
 *
 *     struct kprof_kernel kernel = {.size = sizeof(kernel), .name = "saxpy"};
 *     kernel.start_ns = kprof_clock_ns();
 *     saxpy(n, a, x, y);
 *     kernel.end_ns = kprof_clock_ns();
 *     kprof_kernel_record(&kernel);
 */
#ifndef KPROF_H
#define KPROF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define KPROF_API __attribute__((visibility("default")))
#else
#define KPROF_API
#endif

/* Returns the version of the library, as "MAJOR.MINOR.PATCH". */
KPROF_API const char *kprof_version(void);

/* Reads the clock of all records, in nanoseconds since the Unix epoch. */
KPROF_API uint64_t kprof_clock_ns(void);

struct kprof_options {
	uint32_t size;
	/* The longest that a record waits to be sent: 1 to 250. Default: KPROF_FLUSH_MS, or 250. */
	uint32_t flush_interval_ms;
	/* The memory for records that are not stored yet: at least 256 KiB, 32 MiB by default. */
	uint64_t buffer_bytes;
	/* The folder of the daemon's sockets. Default: KPROF_DIR, or /run/kprof. */
	const char *dir;
};

/* Sets the options, which is not required. Returns -EBUSY if something was recorded already. */
KPROF_API int kprof_configure(const struct kprof_options *options);

/*
 * Set the job, the rank or a label of this process. They outrank the environment. Records made
 * before the call keep the identity that they had, and so does a GPU's work if the program has
 * waited for it. A text over 512 bytes, or a 65th label, gives -E2BIG. A NULL value removes the
 * label.
 */
KPROF_API int kprof_job_set(const char *job);
KPROF_API int kprof_rank_set(uint32_t rank);
KPROF_API int kprof_label_set(const char *key, const char *value);

/* Bits of `known`, for fields in which zero is a value. Any other value needs no bit. */
enum kprof_known {
	KPROF_KNOWN_STREAM = 1 << 0,
	KPROF_KNOWN_SHARED_BYTES = 1 << 1, /* static and dynamic */
	KPROF_KNOWN_BYTES = 1 << 2
};

/* A range or a kernel holds up to this many metrics. */
#define KPROF_METRICS_MAX 32

/* A named value. The name holds up to 512 bytes. NAN says that it could not be measured. */
struct kprof_metric {
	const char *name;
	double value;
};

struct kprof_kernel {
	uint32_t size;
	uint32_t known;
	/* The name may be mangled or not, and holds up to 1 MiB. */
	const char *name;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t stream;
	uint64_t correlation;
	uint64_t graph;
	/* The program's own number for the device, below 1024. */
	uint32_t device;
	/* If x is set, a y or z of zero is 1. */
	uint32_t grid[3];
	uint32_t block[3];
	uint32_t registers;
	uint32_t static_shared_bytes;
	uint32_t dynamic_shared_bytes;
	const struct kprof_metric *metrics;
	size_t metric_count;
};

enum kprof_memory {
	KPROF_MEMORY_UNKNOWN,
	KPROF_MEMORY_PAGEABLE,
	KPROF_MEMORY_PINNED,
	KPROF_MEMORY_DEVICE,
	KPROF_MEMORY_ARRAY,
	KPROF_MEMORY_MANAGED
};

/* A transfer is a copy or a memset. */
struct kprof_transfer {
	uint32_t size;
	uint32_t known;
	/* Default: made from `from` and `to`, as "Memcpy HtoD (Pinned -> Device)". */
	const char *name;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t stream;
	uint64_t correlation;
	uint64_t graph;
	uint64_t bytes;
	uint32_t device;
	uint32_t from; /* It is an enum kprof_memory. A memset has none. */
	uint32_t to;
	uint32_t reserved;
};

/*
 * Record a kernel, copy or memset that has finished. A record that cannot be kept is counted, and
 * shows in the coverage of answers, so the result can be ignored:
 *    -ENOBUFS  the buffer is full
 *    -ERANGE   a time of zero, or an end before the start
 *    -E2BIG    the name, the device or the metrics are over their limits
 * Not counted are -EINVAL, a wrong call (NULL, a wrong size, a kernel with no name), and
 * -ESHUTDOWN, a call after the exit's last flush. While tracing is off or paused the result is 0.
 */
KPROF_API int kprof_kernel_record(const struct kprof_kernel *kernel);
KPROF_API int kprof_copy_record(const struct kprof_transfer *copy);
KPROF_API int kprof_fill_record(const struct kprof_transfer *fill);

/*
 * Times a kernel on the calling thread, and runs the collectors around it. The struct's own times
 * are ignored. Every begin needs its end, whatever it returned.
 */
KPROF_API int kprof_kernel_begin(const struct kprof_kernel *kernel);
KPROF_API int kprof_kernel_end(void);

/*
 * Notes that this thread launches the work with that correlation id now, so that it is attributed
 * to the range that is open. Ids must rise from launch to launch. It does nothing unless
 * KPROF_TRACE has `launch`.
 */
KPROF_API int kprof_launch_record(const char *name, uint64_t correlation);

/* Only the ordinal is needed. The limits, as CUDA defines them, give `trace` its occupancy. */
struct kprof_device {
	uint32_t size;
	uint32_t ordinal;
	const char *name;
	/* Identifies the device across processes. For a GPU, spell it as nvidia-smi does. */
	const char *uuid;
	uint32_t compute_major;
	uint32_t compute_minor;
	uint32_t multiprocessors;
	uint32_t warp_size;
	uint32_t threads_per_block;
	uint32_t threads_per_multiprocessor;
	uint32_t blocks_per_multiprocessor;
	uint32_t registers_per_block;
	uint32_t registers_per_multiprocessor;
	uint32_t shared_bytes_per_block;
	uint32_t shared_bytes_per_block_optin;
	uint32_t shared_bytes_per_multiprocessor;
	uint32_t reserved_shared_bytes_per_block;
	uint32_t reserved;
};

/*
 * Describes a device, before or after its records. Returns -EEXIST if that ordinal was described
 * already.
 */
KPROF_API int kprof_device_describe(const struct kprof_device *device);

enum kprof_category {
	KPROF_CATEGORY_ORDINARY,
	KPROF_CATEGORY_GRAPH,
	KPROF_CATEGORY_PROGRAM,
	KPROF_CATEGORY_FUSE_PASS,
	KPROF_CATEGORY_COMPUTE,
	KPROF_CATEGORY_SCHEDULE,
	KPROF_CATEGORY_OPTIMIZE,
	KPROF_CATEGORY_CODEGEN,
	KPROF_CATEGORY_COMPILE,
	KPROF_CATEGORY_INSTRUCTION
};

/*
 * Returns the number of the category with that name, which is added if it is new. Returns -E2BIG if
 * there are 256 already.
 */
KPROF_API int kprof_category_add(const char *name);

/* A range is recorded if its level is at most this one. Default: KPROF_LEVEL, or 1. */
KPROF_API int kprof_level_set(uint32_t level);

/* This attribute saves a jump in each call. */
#if defined(__has_attribute) && defined(__x86_64__) && !defined(__CUDACC__)
#if __has_attribute(noplt)
#define KPROF_OFTEN_ __attribute__((noplt))
#endif
#endif
#ifndef KPROF_OFTEN_
#define KPROF_OFTEN_
#endif

/*
 * Ranges nest, up to 1024 deep on each thread. Every begin needs its end, whatever it returned. An
 * end with no begin is -ENOENT, and is counted as an invalid record; so is a begin that is still
 * open when its thread ends or calls exit.
 */
KPROF_API KPROF_OFTEN_ int kprof_range_begin(const char *name, int category, uint32_t level);
KPROF_API KPROF_OFTEN_ int kprof_range_end(void);

#if defined(__GNUC__)
static inline void kprof_scope_end_(const int *begun)
{
	(void)begun;
	kprof_range_end();
}

#define KPROF_PASTE_(stem, number) stem##number
#define KPROF_SCOPE_NAME_(number) KPROF_PASTE_(kprof_scope_, number)

/* Opens a range that ends when the block is left, in any way other than longjmp. */
#define KPROF_RANGE_SCOPE(name, category, level)                                        \
	__attribute__((cleanup(kprof_scope_end_), unused)) const int KPROF_SCOPE_NAME_( \
		__COUNTER__) = kprof_range_begin(name, category, level)
#endif

struct kprof_range {
	uint32_t size;
	int32_t category;
	const char *name;
	/* By default, the start is such that the range ends now. */
	uint64_t start_ns;
	uint64_t duration_ns;
	uint32_t level;
	uint32_t reserved;
	const struct kprof_metric *metrics;
	size_t metric_count;
};

/* Records a range that was timed elsewhere, as a child of the one that is open on this thread. */
KPROF_API int kprof_range_record(const struct kprof_range *range);

/*
 * Adds the value to that metric of this thread's innermost open range or kernel. Returns -ENOENT if
 * none is open.
 */
KPROF_API int kprof_metric_add(const char *name, double value);

/* A collector gets this as the device of a range. */
#define KPROF_DEVICE_HOST UINT32_MAX

/*
 * Measures something around each range and each kprof_kernel_begin. Its functions are called on the
 * thread that does the work, so from several at once, and measurements nest.
 */
struct kprof_collector {
	uint32_t size;
	uint32_t reserved;
	/* It must live as long as the process. */
	void *context;
	/*
	 * It is optional, and is called once before a device's first start. Unless it returns 0,
	 * that device is not measured.
	 */
	int (*init)(void *context, uint32_t device);
	/* Begins a measurement. What it returns is passed to stop. */
	void *(*start)(void *context, uint32_t device);
	/* Fills in at most `capacity` values, and returns how many. The names are copied. */
	size_t (*stop)(void *context, void *started, struct kprof_metric *values, size_t capacity);
};

/* Adds a copy of the collector. Returns -E2BIG if there are 8 already. */
KPROF_API int kprof_collector_add(const struct kprof_collector *collector);

/*
 * Loads a plug-in, given as in KPROF_COLLECT: "papi:PAPI_TOT_CYC,PAPI_TOT_INS". Whatever is wrong
 * is explained in `message`, which may be NULL. -ENODATA means that it was added, but some of its
 * metrics cannot be measured here and will be empty.
 */
KPROF_API int kprof_collector_load(const char *request, char *message, size_t message_bytes);

/*
 * What a plug-in exports, under the name "kprof_plugin_open". It gets the text after the colon,
 * fills in the collector, whose size is set, and returns as kprof_collector_load does.
 */
typedef int kprof_plugin_open_function(const char *arguments, struct kprof_collector *collector,
				       char *message, size_t message_bytes);

/*
 * Marks the end of a step, such as one iteration of training. The time between two calls is a step
 * on each GPU that the process used in it. A program needs this only if kprof does not find the
 * steps that it means. A mark is no record, and a daemon of release 0.1.0 ignores it. Returns
 * -ENOBUFS if 4,096 marks are waiting to be sent.
 */
KPROF_API int kprof_step(void);

/*
 * Sends what all threads have recorded, and waits until it is on the daemon's disk. Returns
 * -ENOTCONN at once if no daemon is there. After that or -ETIMEDOUT, the records are still kept and
 * sent later. A normal exit flushes by itself.
 */
KPROF_API int kprof_flush(uint32_t timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
