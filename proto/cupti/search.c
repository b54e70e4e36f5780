/* Finds the driver's release, and a libcupti that this driver can run. */
#include "proto/cupti/search.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/array.h"

#define FIRST_DRIVER_OF_CUDA_13 580

/*
 * These lead from the runtime's folder to CUPTI's, in a toolkit or a single wheel, in separate
 * wheels, and in an older toolkit.
 */
static const char *const folders_beside_runtime[] = {"", "../../cuda_cupti/lib/",
						     "../extras/CUPTI/lib64/"};
/* The empty folder leaves the search to the dynamic loader. */
static const char *const system_folders[] = {"", "/usr/local/cuda/lib64/",
					     "/usr/local/cuda/extras/CUPTI/lib64/"};

/* Takes text that starts like "580.65". WSL2's libcuda.so.1.1 names no release. */
static bool take_release(const char *text, char release[DRIVER_RELEASE_BYTES])
{
	size_t digits = strspn(text, "0123456789");
	if (digits < 3 || text[digits] != '.')
		return false;
	snprintf(release, DRIVER_RELEASE_BYTES, "%.*s", (int)strspn(text, "0123456789."), text);
	return true;
}

static bool read_release_of_file(void *driver, char release[DRIVER_RELEASE_BYTES])
{
	static const char stem[] = "/libcuda.so.";
	struct link_map *map;
	char path[PATH_MAX];
	if (dlinfo(driver, RTLD_DI_LINKMAP, &map) != 0 || !realpath(map->l_name, path))
		return false;
	const char *file = strrchr(path, '/');
	return strncmp(file, stem, strlen(stem)) == 0 && take_release(file + strlen(stem), release);
}

static void read_release_of_kernel_module(char release[DRIVER_RELEASE_BYTES])
{
	FILE *file = fopen("/proc/driver/nvidia/version", "re");
	if (!file)
		return;
	char line[256];
	const char *space = fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;
	while (space && !take_release(space + 1, release))
		space = strchr(space + 1, ' ');
	fclose(file);
}

/* The file comes first: in a container it may be a newer one than the kernel's module. */
void cupti_search_driver_release(void *driver, char release[DRIVER_RELEASE_BYTES])
{
	*release = '\0';
	if (!read_release_of_file(driver, release))
		read_release_of_kernel_module(release);
}

static bool runs_cuda_13(const char *driver_release)
{
	return !*driver_release || strtoul(driver_release, NULL, 10) >= FIRST_DRIVER_OF_CUDA_13;
}

void *cupti_search_loaded(void)
{
	void *handle = dlopen("libcupti.so.13", CUPTI_SEARCH_FLAGS | RTLD_NOLOAD);
	return handle ? handle : dlopen("libcupti.so.12", CUPTI_SEARCH_FLAGS | RTLD_NOLOAD);
}

struct wheel_search {
	bool takes_13;
	char *path;
};

static bool has_file(const char *folder, const char *file, char path[PATH_MAX])
{
	return snprintf(path, PATH_MAX, "%s/%s", folder, file) < PATH_MAX &&
	       access(path, R_OK) == 0;
}

static bool has_cupti(const char *folder, void *context)
{
	/* In a wheel, and in the lib folder of a conda environment. */
	static const char *const files_13[] = {"nvidia/cu13/lib/libcupti.so.13", "libcupti.so.13"};
	static const char *const files_12[] = {"nvidia/cuda_cupti/lib/libcupti.so.12",
					       "libcupti.so.12"};
	const struct wheel_search *search = context;
	for (size_t i = 0; i < ARRAY_LENGTH(files_13); i++)
		if ((search->takes_13 && has_file(folder, files_13[i], search->path)) ||
		    has_file(folder, files_12[i], search->path))
			return true;
	return false;
}

bool cupti_search_python(const struct python *python, const char *driver_release,
			 char path[PATH_MAX])
{
	struct wheel_search search = {.takes_13 = runs_cuda_13(driver_release)};
	search.path = path;
	return python_search_folders(python, has_cupti, &search);
}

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

static void *open_in(const char *folder, const char *place, const char *major)
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%s%slibcupti.so.%s", folder, place, major);
	return (size_t)length < sizeof(path) ? dlopen(path, CUPTI_SEARCH_FLAGS) : NULL;
}

static void *open_from_system(const char *major)
{
	void *handle = NULL;
	for (size_t i = 0; !handle && i < ARRAY_LENGTH(system_folders); i++)
		handle = open_in("", system_folders[i], major);
	return handle;
}

void *cupti_search_toolkits(const char *driver_release)
{
	struct runtime runtime = {0};
	void *handle = NULL;
	if (dl_iterate_phdr(note_runtime, &runtime)) {
		for (size_t i = 0; !handle && i < ARRAY_LENGTH(folders_beside_runtime); i++)
			handle = open_in(runtime.folder, folders_beside_runtime[i], runtime.major);
		if (!handle)
			handle = open_from_system(runtime.major);
	}
	if (!handle && !runs_cuda_13(driver_release))
		handle = open_from_system("12");
	/* If it is too new for the driver, its error tells the user so. */
	if (!handle)
		handle = open_from_system("13");
	return handle ? handle : open_from_system("12");
}
