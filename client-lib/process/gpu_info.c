/* Keeps the devices and versions that the program and the tracers have described. */
#include "client-lib/process/gpu_info.h"

#include <errno.h>

#include "client-lib/base/lock.h"
#include "proto/wire/message_copy.h"

/* These change under the lock. A device that is in the list never changes. */
static size_t device_count;
static Kprof__Device *devices[LIMIT_DEVICES];
static Kprof__Versions latest_versions;
static unsigned version_changes;

int gpu_info_add_device(const Kprof__Device *device)
{
	if (device->ordinal >= LIMIT_DEVICES)
		return -E2BIG;
	Kprof__Device *copy = message_copy(&device->base);
	if (!copy)
		return -ENOMEM;

	lock_acquire();
	size_t i = 0;
	while (i < device_count && devices[i]->ordinal != device->ordinal)
		i++;
	bool known = i < device_count;
	if (!known)
		devices[device_count++] = copy;
	lock_release();
	if (known)
		kprof__device__free_unpacked(copy, NULL);
	return known ? -EEXIST : 0;
}

void gpu_info_set_versions(const Kprof__Versions *versions)
{
	lock_acquire();
	latest_versions = *versions;
	version_changes++;
	lock_release();
}

int gpu_info_send(struct sender *sender, struct gpu_info_sent *sent)
{
	lock_acquire();
	size_t count = device_count;
	Kprof__Versions versions = latest_versions;
	unsigned changes = version_changes;
	lock_release();

	for (; sent->device_count < count; sent->device_count++) {
		int rc = sender_add_device(sender, devices[sent->device_count]);
		if (rc < 0)
			return rc;
	}
	if (changes == sent->version_changes)
		return 0;
	int rc = sender_set_versions(sender, &versions);
	if (rc == 0)
		sent->version_changes = changes;
	return rc;
}

void gpu_info_after_fork(void)
{
	version_changes = 0;
}
