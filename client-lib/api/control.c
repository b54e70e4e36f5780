/* The public calls that configure the library, set the identity, describe devices and flush. */
#include <errno.h>

#include "client-lib/base/keeping_errno.h"
#include "client-lib/base/sized.h"
#include "client-lib/base/wall_offset.h"
#include "client-lib/include/kprof.h"
#include "client-lib/process/gpu_info.h"
#include "client-lib/process/process.h"
#include "client-lib/process/switches.h"
#include "proto/util/clock.h"

const char *kprof_version(void)
{
	return KPROF_VERSION_TEXT;
}

uint64_t kprof_clock_ns(void)
{
	return clock_wall_ns();
}

int kprof_configure(const struct kprof_options *options)
{
	struct kprof_options spare;
	options = sized_read(options, &spare, sizeof(spare));
	if (!options || options->flush_interval_ms > TUNING_MAX_FLUSH_MS ||
	    (options->buffer_bytes && options->buffer_bytes < SETTINGS_MIN_BUFFER_BYTES))
		return -EINVAL;

	struct options chosen = {
		.flush_interval_ms = options->flush_interval_ms,
		.buffer_bytes = options->buffer_bytes,
	};
	if (options->dir && !memccpy(chosen.dir, options->dir, '\0', sizeof(chosen.dir)))
		return -ENAMETOOLONG;
	return KEEPING_ERRNO(process_configure(&chosen));
}

int kprof_job_set(const char *job)
{
	return job && *job ? KEEPING_ERRNO(process_set_job(job)) : -EINVAL;
}

int kprof_rank_set(uint32_t rank)
{
	return KEEPING_ERRNO(process_set_rank(rank));
}

int kprof_label_set(const char *key, const char *value)
{
	/* A filter splits key=value at the first equals sign. */
	if (!key || !*key || strchr(key, '='))
		return -EINVAL;
	return KEEPING_ERRNO(process_set_label(key, value));
}

int kprof_level_set(uint32_t level)
{
	switches_set_level(level);
	return 0;
}

static void copy_limits(const struct kprof_device *device, Kprof__DeviceLimits *limits)
{
#define COPY(field) (limits->field = device->field, limits->has_##field = device->field != 0)
	COPY(compute_major);
	COPY(compute_minor);
	COPY(multiprocessors);
	COPY(warp_size);
	COPY(threads_per_block);
	COPY(threads_per_multiprocessor);
	COPY(blocks_per_multiprocessor);
	COPY(registers_per_block);
	COPY(registers_per_multiprocessor);
	COPY(shared_bytes_per_block);
	COPY(shared_bytes_per_block_optin);
	COPY(shared_bytes_per_multiprocessor);
	COPY(reserved_shared_bytes_per_block);
#undef COPY
	limits->has_compute_minor = limits->has_compute_major;
}

static bool is_too_long(const char *text)
{
	return text && strnlen(text, LIMIT_TEXT_BYTES + 1) > LIMIT_TEXT_BYTES;
}

int kprof_device_describe(const struct kprof_device *device)
{
	struct kprof_device spare;
	device = sized_read(device, &spare, sizeof(spare));
	if (!device)
		return -EINVAL;
	if (is_too_long(device->name) || is_too_long(device->uuid))
		return -E2BIG;

	Kprof__DeviceLimits limits = KPROF__DEVICE_LIMITS__INIT;
	copy_limits(device, &limits);
	Kprof__Device message = KPROF__DEVICE__INIT;
	message.ordinal = device->ordinal;
	message.name = (char *)device->name;
	message.uuid = device->uuid && *device->uuid ? (char *)device->uuid : NULL;
	message.limits = &limits;
	return KEEPING_ERRNO(gpu_info_add_device(&message));
}

int kprof_step(void)
{
	if (!switches_is_recording(FAMILY_GPU))
		return 0;
	return KEEPING_ERRNO(process_mark_step(wall_offset_now_ns()));
}

int kprof_flush(uint32_t timeout_ms)
{
	return KEEPING_ERRNO(process_flush(timeout_ms));
}
