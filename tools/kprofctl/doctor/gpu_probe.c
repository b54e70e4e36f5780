/*
 * Loads and starts the driver and CUPTI in a child process. The child writes each result to shared
 * memory as it goes, so the parent can tell in which stage it crashed or hung.
 */
#include "tools/kprofctl/doctor/gpu_probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/cupti/search.h"
#include "tools/kprofctl/run/variables.h"

#define TIMEOUT_MS 30000
/* CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL. kprofctl builds without the toolkit's headers. */
#define KIND_CONCURRENT_KERNEL 10
#define ATTRIBUTE_COMPUTE_MAJOR 75
#define ATTRIBUTE_MPS_ENABLED 133
#define HOPPER_MAJOR 9

static void *note_loading(void *handle, struct probed_library *library)
{
	struct link_map *map = NULL;
	if (handle)
		dlinfo(handle, RTLD_DI_LINKMAP, &map);
	snprintf(library->note, sizeof(library->note), "%s", map ? map->l_name : dlerror());
	return handle;
}

static void probe_mps(void *driver, struct gpu_probe *probe)
{
	int (*get)(int *, int) = dlsym(driver, "cuDeviceGet");
	int (*get_attribute)(int *, int, int) = dlsym(driver, "cuDeviceGetAttribute");
	for (int ordinal = 0; get && get_attribute && ordinal < probe->devices; ordinal++) {
		int device;
		int major;
		int enabled;
		if (get(&device, ordinal) == 0 &&
		    get_attribute(&major, ATTRIBUTE_COMPUTE_MAJOR, device) == 0 &&
		    get_attribute(&enabled, ATTRIBUTE_MPS_ENABLED, device) == 0 && enabled &&
		    major < HOPPER_MAJOR)
			probe->old_gpu_under_mps = true;
	}
}

static void probe_driver(struct gpu_probe *probe, char release[DRIVER_RELEASE_BYTES])
{
	struct probed_library *driver = &probe->driver;
	void *handle = note_loading(dlopen("libcuda.so.1", CUPTI_SEARCH_FLAGS), driver);
	if (!handle)
		return;
	cupti_search_driver_release(handle, release);
	int (*init)(unsigned) = dlsym(handle, "cuInit");
	int (*get_version)(uint32_t *) = dlsym(handle, "cuDriverGetVersion");
	int (*get_count)(int *) = dlsym(handle, "cuDeviceGetCount");
	driver->loaded = init && get_version && get_count;
	if (!driver->loaded) {
		snprintf(driver->note, sizeof(driver->note), "libcuda.so.1 is not NVIDIA's driver");
		return;
	}
	get_version(&driver->version);
	driver->result = init(0);
	if (driver->result == 0)
		driver->result = get_count(&probe->devices);
	probe_mps(handle, probe);
}

static void probe_cupti(struct gpu_probe *probe, const char *path, const char *driver_release)
{
	struct probed_library *cupti = &probe->cupti;
	void *handle =
		path ? dlopen(path, CUPTI_SEARCH_FLAGS) : cupti_search_toolkits(driver_release);
	note_loading(handle, cupti);
	if (!handle)
		return;
	int (*get_version)(uint32_t *) = dlsym(handle, "cuptiGetVersion");
	int (*enable)(int) = dlsym(handle, "cuptiActivityEnable");
	cupti->loaded = get_version && enable;
	if (!cupti->loaded) {
		snprintf(cupti->note, sizeof(cupti->note), "that library is not CUPTI");
		return;
	}
	/* With no driver, or only the toolkit's stub, some releases crash in their first call. */
	if (!probe->driver.loaded || !probe->driver.version)
		return;
	get_version(&cupti->version);
	if (probe->devices > 0)
		cupti->result = enable(KIND_CONCURRENT_KERNEL);
}

/* Python is asked for its own path, since what is on the PATH may be a script that starts it. */
static void probe_python(struct gpu_probe *probe, const char *driver_release)
{
	static const char command[] = "python3 -I -S -c 'import sys; print(sys.executable); "
				      "print(sys.version)' 2>/dev/null </dev/null";
	FILE *output = popen(command, "re"); // NOLINT(cert-env33-c): the command is a constant.
	if (!output)
		return;
	char executable[PATH_MAX];
	char version[256];
	bool answered = fgets(executable, sizeof(executable), output) &&
			fgets(version, sizeof(version), output);
	pclose(output);
	if (!answered)
		return;
	executable[strcspn(executable, "\n")] = '\0';
	if (!python_describe(&probe->python, executable, version) ||
	    !cupti_search_python(&probe->python, driver_release, probe->python_cupti))
		*probe->python_cupti = '\0';
}

static _Noreturn void probe_all(const char *cupti_path, struct gpu_probe *probe)
{
	/* The probe is no source, and what the libraries print is not part of the answer. */
	unsetenv(INJECTION_VARIABLE);
	unsetenv(NVTX_INJECTION_VARIABLE);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	char driver_release[DRIVER_RELEASE_BYTES] = "";
	probe_driver(probe, driver_release);
	probe->stage = PROBE_PYTHON;
	if (!cupti_path)
		probe_python(probe, driver_release);
	probe->stage = PROBE_CUPTI;
	probe_cupti(probe, cupti_path, driver_release);
	probe->stage = PROBE_DONE;
	_exit(0);
}

static int run_in_child(const char *cupti_path, struct gpu_probe *shared)
{
	int alive[2];
	if (pipe2(alive, O_CLOEXEC) < 0)
		return -errno;
	pid_t pid = fork();
	if (pid == 0)
		probe_all(cupti_path, shared);
	int rc = pid < 0 ? -errno : 0;
	close(alive[1]);
	struct pollfd end = {.fd = alive[0], .events = POLLIN};
	shared->hung = TEMP_FAILURE_RETRY(poll(&end, 1, TIMEOUT_MS)) == 0;
	close(alive[0]);
	if (pid > 0 && shared->hung)
		kill(pid, SIGKILL);
	/* A process that is stuck inside the driver cannot even be killed. */
	if (pid > 0)
		waitpid(pid, NULL, shared->hung ? WNOHANG : 0);
	return rc;
}

int gpu_probe_run(const char *cupti_path, struct gpu_probe *probe)
{
	struct gpu_probe *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	*probe = (struct gpu_probe){0};
	if (shared == MAP_FAILED)
		return -errno;
	int rc = run_in_child(cupti_path, shared);
	*probe = *shared;
	munmap(shared, sizeof(*shared));
	return rc;
}
