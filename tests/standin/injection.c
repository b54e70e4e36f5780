/* Loads the library that CUDA_INJECTION64_PATH names, as the driver does. */
#include "tests/standin/injection.h"

#include <dlfcn.h>
#include <stdlib.h>

void injection_load(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path && *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
	int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
	if (initialize)
		initialize();
}
