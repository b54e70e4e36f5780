/*
 * The folders from which a Python imports its packages, worked out from files and variables alone.
 * The thread that starts CUDA may not hold the GIL, so sys.path cannot be read.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct python {
	/* This is the path by which it was started, which in a virtual environment is a link. */
	char executable[PATH_MAX];
	/* This is the version as the names of its folders have it: "3.12" or "3.13t". */
	char version[16];
};

/* Describes the Python that runs in this process. Returns false if there is none. */
bool python_of_process(struct python *python);

/*
 * Describes a Python from its sys.executable and sys.version. Returns false unless it is Python 3.
 */
bool python_describe(struct python *python, const char *executable, const char *version);

typedef bool python_folder_test(const char *folder, void *context);

/*
 * Tries each folder, in Python's own order, until the test returns true, and returns whether it
 * did. The folders need not exist. After them come a conda environment's lib folder, and the
 * site-packages of the modules that this process has loaded.
 */
bool python_search_folders(const struct python *python, python_folder_test *test, void *context);
