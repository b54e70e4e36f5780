/* Describes the CUPTI release that this build of the stand-in imitates. */
#include "tests/standin/cupti/release.h"

/* The build gives each library its API version and the size of its kernel records. */
#define FROM_13 (STANDIN_API_VERSION >= 130000)

const struct release release = {
	.api_version = STANDIN_API_VERSION,
	.kernel_bytes = STANDIN_KERNEL_BYTES,
	.copy_bytes = FROM_13 ? 96 : 88,
	.without_driver = FROM_13 ? CUPTI_ERROR_UNKNOWN : CUPTI_ERROR_NOT_INITIALIZED,
	.per_thread_buffers = FROM_13,
	.survives_null_buffer = FROM_13,
	.client_frees_device_name = FROM_13,
	.version_needs_driver = STANDIN_API_VERSION / 100 == 1302,
	.disabling_kernels_hangs = STANDIN_API_VERSION < 130001,
};
