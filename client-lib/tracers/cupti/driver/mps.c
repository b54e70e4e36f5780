/* Finds out whether the process runs under MPS on a GPU where tracing can hang it. */
#include "client-lib/tracers/cupti/driver/mps.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client-lib/process/settings.h"

#define DEFAULT_PIPE_FOLDER "/tmp/nvidia-mps"
#define HOPPER_MAJOR 9
/* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which the headers of the first CUDA 12 releases lack. */
#define ATTRIBUTE_MPS_ENABLED ((CUdevice_attribute)133)

/* CUDA uses MPS if it can connect to this socket, which a dead control daemon leaves behind. */
static bool has_control_socket(void)
{
	const char *folder = settings_variable("CUDA_MPS_PIPE_DIRECTORY");
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/control", folder ? folder : DEFAULT_PIPE_FOLDER);
	return access(path, F_OK) == 0;
}

enum mps_verdict mps_look(void)
{
	const char *told = settings_variable("KPROF_MPS");
	if (told && strcmp(told, "0") != 0)
		return MPS_ALLOWS;
	return has_control_socket() ? MPS_UNDECIDED : MPS_ALLOWS;
}

static enum mps_verdict judge_device(const struct library *library, int ordinal)
{
	CUdevice device;
	int major;
	if (library->cuDeviceGet(&device, ordinal) != CUDA_SUCCESS ||
	    library->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
					  device) != CUDA_SUCCESS)
		return MPS_UNDECIDED;
	if (major >= HOPPER_MAJOR)
		return MPS_ALLOWS;
	/* Where the driver is too old to say, the socket decides. */
	int enabled;
	CUresult result = library->cuDeviceGetAttribute(&enabled, ATTRIBUTE_MPS_ENABLED, device);
	return result == CUDA_SUCCESS && !enabled ? MPS_ALLOWS : MPS_FORBIDS;
}

/* The kinds are global, so one such GPU among the visible ones decides for all. */
enum mps_verdict mps_ask_driver(const struct library *library)
{
	int count;
	if (!library->cuDeviceGetCount || !library->cuDeviceGet || !library->cuDeviceGetAttribute ||
	    library->cuDeviceGetCount(&count) != CUDA_SUCCESS)
		return MPS_UNDECIDED;
	enum mps_verdict verdict = MPS_ALLOWS;
	for (int ordinal = 0; verdict == MPS_ALLOWS && ordinal < count; ordinal++)
		verdict = judge_device(library, ordinal);
	return verdict;
}

const char *mps_reason(enum mps_verdict verdict)
{
	if (verdict == MPS_UNDECIDED)
		return "under MPS, tracing waits until CUDA has started and shown that it is safe; "
		       "KPROF_MPS=1 traces from the start";
	if (verdict == MPS_FORBIDS)
		return "under MPS on a GPU before Hopper, tracing can hang cooperative kernels; "
		       "set KPROF_MPS=1 if the program launches none";
	return NULL;
}
