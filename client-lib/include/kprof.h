/*
 * libkprof: report kernels, copies and devices to kprofd. For C and C++; link with -lkprof.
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

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define KPROF_API __attribute__((visibility("default")))
#else
#define KPROF_API
#endif

/* As "MAJOR.MINOR.PATCH". */
KPROF_API const char *kprof_version(void);

/* The clock of all records: nanoseconds since the Unix epoch. */
KPROF_API uint64_t kprof_clock_ns(void);

struct kprof_options {
	uint32_t size;
	/* The longest that a record waits to be sent: 1 to 250, which is the default. */
	uint32_t flush_interval_ms;
	/* The memory for records that are not stored yet: at least 256 KiB, 32 MiB by default. */
	uint64_t buffer_bytes;
	/* The folder of the daemon's sockets. Default: KPROF_DIR, or /run/kprof. */
	const char *dir;
};

/* Optional. -EBUSY: too late, because something was recorded already. */
KPROF_API int kprof_configure(const struct kprof_options *options);

/*
 * These outrank the environment. Records made before the call keep the identity that they had.
 * Texts hold up to 512 bytes, and there can be 64 labels; past that comes -E2BIG. A NULL value
 * removes the label.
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

struct kprof_kernel {
	uint32_t size;
	uint32_t known;
	/* Mangled or not, up to 1 MiB. */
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
};

enum kprof_memory {
	KPROF_MEMORY_UNKNOWN,
	KPROF_MEMORY_PAGEABLE,
	KPROF_MEMORY_PINNED,
	KPROF_MEMORY_DEVICE,
	KPROF_MEMORY_ARRAY,
	KPROF_MEMORY_MANAGED
};

/* A copy or a fill. */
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
	uint32_t from; /* enum kprof_memory; a fill has none */
	uint32_t to;
	uint32_t reserved;
};

/*
 * Report work that has finished. A record that cannot be kept is counted, and shows in the coverage
 * of answers, so the result can be ignored:
 *   -ENOBUFS  the buffer is full
 *   -ERANGE   a time of zero, or an end before the start
 *   -E2BIG    the name or the device is over its limit
 * Not counted are -EINVAL, a wrong call (NULL, a wrong size, a kernel with no name), and
 * -ESHUTDOWN, a call after the exit's last flush. While tracing is off or paused the result is 0.
 */
KPROF_API int kprof_kernel_record(const struct kprof_kernel *kernel);
KPROF_API int kprof_copy_record(const struct kprof_transfer *copy);
KPROF_API int kprof_fill_record(const struct kprof_transfer *fill);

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

/* Before or after the device's records. -EEXIST: that ordinal was described already. */
KPROF_API int kprof_device_describe(const struct kprof_device *device);

/*
 * Sends what all threads have recorded, and waits until it is on the daemon's disk. -ENOTCONN, at
 * once: no daemon is there. After that or -ETIMEDOUT the records are still kept and sent later. A
 * normal exit flushes by itself.
 */
KPROF_API int kprof_flush(uint32_t timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
