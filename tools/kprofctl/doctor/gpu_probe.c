#include "tools/kprofctl/doctor/gpu_probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/kprofctl/run/variables.h"

#define TIMEOUT_MS 30000
/* CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL. kprofctl builds without the toolkit's headers. */
#define KIND_CONCURRENT_KERNEL 10

static void *load(const char *name, struct probed_library *library)
{
	void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	struct link_map *map = NULL;
	if (handle)
		dlinfo(handle, RTLD_DI_LINKMAP, &map);
	snprintf(library->note, sizeof(library->note), "%s", map ? map->l_name : dlerror());
	return handle;
}

static void probe_driver(struct gpu_probe *probe)
{
	struct probed_library *driver = &probe->driver;
	void *handle = load("libcuda.so.1", driver);
	if (!handle)
		return;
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
}

static void *load_cupti(struct probed_library *cupti)
{
	static const char *const usual[] = {
		"libcupti.so.13",
		"libcupti.so.12",
		"/usr/local/cuda/lib64/libcupti.so",
		"/usr/local/cuda/extras/CUPTI/lib64/libcupti.so",
		NULL,
	};
	const char *chosen = getenv("KPROF_CUPTI");
	if (chosen && *chosen)
		return load(chosen, cupti);
	void *handle = NULL;
	for (const char *const *name = usual; *name && !handle; name++)
		handle = load(*name, cupti);
	return handle;
}

static void probe_cupti(struct gpu_probe *probe)
{
	struct probed_library *cupti = &probe->cupti;
	void *handle = load_cupti(cupti);
	if (!handle)
		return;
	int (*get_version)(uint32_t *) = dlsym(handle, "cuptiGetVersion");
	int (*enable)(int) = dlsym(handle, "cuptiActivityEnable");
	cupti->loaded = get_version && enable;
	if (!cupti->loaded) {
		snprintf(cupti->note, sizeof(cupti->note), "that library is not CUPTI");
		return;
	}
	get_version(&cupti->version);
	if (probe->devices > 0)
		cupti->result = enable(KIND_CONCURRENT_KERNEL);
}

static _Noreturn void probe_all(struct gpu_probe *probe)
{
	/* The probe is no source, and what the libraries print is not part of the answer. */
	unsetenv(INJECTION_VARIABLE);
	unsetenv(NVTX_INJECTION_VARIABLE);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	probe_driver(probe);
	probe->stage = PROBE_CUPTI;
	probe_cupti(probe);
	probe->stage = PROBE_DONE;
	_exit(0);
}

static int run_in_child(struct gpu_probe *shared)
{
	int alive[2];
	if (pipe2(alive, O_CLOEXEC) < 0)
		return -errno;
	pid_t pid = fork();
	if (pid == 0)
		probe_all(shared);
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

int gpu_probe_run(struct gpu_probe *probe)
{
	struct gpu_probe *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	*probe = (struct gpu_probe){0};
	if (shared == MAP_FAILED)
		return -errno;
	int rc = run_in_child(shared);
	*probe = *shared;
	munmap(shared, sizeof(*shared));
	return rc;
}
