/*
 * Where the driver and CUPTI are looked for. The library and `kprofctl doctor` share this, so that
 * they choose alike. Nothing here calls CUDA or CUPTI, so it is safe inside InitializeInjection.
 */
#pragma once

#include "proto/cupti/python_folders.h"

#define CUPTI_SEARCH_FLAGS (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)
#define DRIVER_RELEASE_BYTES 32

/* Writes the release of the loaded driver, such as "580.65.06", or "" if it cannot be told. */
void cupti_search_driver_release(void *driver, char release[DRIVER_RELEASE_BYTES]);

/* Returns the handle of a libcupti that the process has loaded already, or NULL. */
void *cupti_search_loaded(void);

/*
 * Writes the path of the libcupti that is installed for that Python and that the driver can run.
 * Returns false if there is none.
 */
bool cupti_search_python(const struct python *python, const char *driver_release,
			 char path[PATH_MAX]);

/*
 * Opens the libcupti beside the loaded CUDA runtime, or else the system's. Returns its handle, or
 * NULL if there is none.
 */
void *cupti_search_toolkits(const char *driver_release);
