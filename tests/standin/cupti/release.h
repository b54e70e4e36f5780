/* What differs between CUPTI's releases. Each library is linked with one of them. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

struct release {
	uint32_t api_version;
	size_t kernel_bytes, copy_bytes;
	CUptiResult without_driver;
	bool per_thread_buffers;       /* by default */
	bool survives_null_buffer;     /* from the request callback */
	bool client_frees_device_name; /* in a DEVICE record */
	bool version_needs_driver;     /* cuptiGetVersion overflows the stack without one */
	bool disabling_kernels_hangs;  /* it can deadlock */
};

extern const struct release release;
