#include "client-lib/cupti/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "client-lib/runtime/log.h"
#include "client-lib/runtime/settings.h"
#include "proto/array.h"

#define FLAGS (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

static const char *const majors[] = {"13", "12"};
/* From the runtime's folder: a toolkit or one wheel, a wheel each, an older toolkit. */
static const char *const places_beside[] = {"", "../../cuda_cupti/lib/", "../extras/CUPTI/lib64/"};
/* The first is the loader's own search. */
static const char *const system_places[] = {"", "/usr/local/cuda/lib64/",
					    "/usr/local/cuda/extras/CUPTI/lib64/"};

/* The CUDA runtime that the program has loaded. Both are empty if there is none. */
struct runtime {
	char folder[PATH_MAX];
	char major[4];
};

static int note_runtime(struct dl_phdr_info *object, size_t size, void *data)
{
	(void)size;
	static const char stem[] = "/libcudart.so.";
	struct runtime *runtime = data;
	const char *file = object->dlpi_name ? strrchr(object->dlpi_name, '/') : NULL;
	if (!file || strncmp(file, stem, strlen(stem)) != 0)
		return 0;
	snprintf(runtime->folder, sizeof(runtime->folder), "%.*s/", (int)(file - object->dlpi_name),
		 object->dlpi_name);
	snprintf(runtime->major, sizeof(runtime->major), "%.2s", file + strlen(stem));
	return 1;
}

static void *open_in(const char *folder, const char *place, const char *major, int flags)
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%s%slibcupti.so.%s", folder, place, major);
	return (size_t)length < sizeof(path) ? dlopen(path, flags) : NULL;
}

static void *open_from_system(const char *major)
{
	void *handle = NULL;
	for (size_t i = 0; !handle && i < ARRAY_LENGTH(system_places); i++)
		handle = open_in("", system_places[i], major, FLAGS);
	return handle;
}

static void *open_unasked(void)
{
	struct runtime runtime = {0};
	void *handle = NULL;
	if (dl_iterate_phdr(note_runtime, &runtime)) {
		for (size_t i = 0; !handle && i < ARRAY_LENGTH(places_beside); i++)
			handle = open_in(runtime.folder, places_beside[i], runtime.major, FLAGS);
		/* A newer one may be too new for the driver. */
		if (!handle)
			handle = open_from_system(runtime.major);
	}
	for (size_t i = 0; !handle && i < ARRAY_LENGTH(majors); i++)
		handle = open_from_system(majors[i]);
	return handle;
}

static void *open_library(char *reason, size_t reason_bytes)
{
	void *handle = NULL;
	for (size_t i = 0; !handle && i < ARRAY_LENGTH(majors); i++)
		handle = open_in("", "", majors[i], FLAGS | RTLD_NOLOAD);

	snprintf(reason, reason_bytes, "found no libcupti.so.12 or .13: set KPROF_CUPTI to one");
	const char *path = settings_variable("KPROF_CUPTI");
	if (!handle && path && !(handle = dlopen(path, FLAGS))) {
		snprintf(reason, reason_bytes, "cannot load KPROF_CUPTI: %s", dlerror());
		log_line("%s", reason);
	}
	return handle ? handle : open_unasked();
}

static const char *resolve(struct library *library, void *handle)
{
	const char *missing = NULL;
	library->handle = handle;
#define RESOLVE(name)                                \
	if (!(library->name = dlsym(handle, #name))) \
		missing = #name;
	CUPTI_FUNCTIONS(RESOLVE)
#undef RESOLVE
	library->cuptiActivityEnableDriverApi = dlsym(handle, "cuptiActivityEnableDriverApi");
	return missing;
}

int library_load(struct library *library, char *reason, size_t reason_bytes)
{
	void *handle = open_library(reason, reason_bytes);
	const char *missing = handle ? resolve(library, handle) : NULL;
	/* The program must not find our failures as its own. */
	dlerror();
	if (!handle)
		return -ENOENT;
	if (missing) {
		snprintf(reason, reason_bytes, "the CUPTI library has no %s", missing);
		return -ENOSYS;
	}
	if (library->cuptiGetVersion(&library->version) == CUPTI_SUCCESS &&
	    library->version >= LIBRARY_VERSION_12 && library->version < LIBRARY_VERSION_14)
		return 0;
	snprintf(reason, reason_bytes, "CUPTI's API version is %u: kprof knows CUPTI 12 and 13",
		 library->version);
	return -ENOTSUP;
}
