/* Opens a library with dlopen and looks its functions up. */
#include "proto/util/dynamic/loader.h"

#include <dlfcn.h>
#include <string.h>

const char *lazy_load(struct lazy_library *library)
{
	if (library->loaded)
		return NULL;
	void *handle = dlopen(library->soname, RTLD_NOW | RTLD_LOCAL);
	if (!handle)
		return dlerror();
	for (const struct lazy_function *each = library->functions; each->name; each++) {
		void *address = dlsym(handle, each->name);
		if (!address)
			return dlerror();
		memcpy(each->pointer, (const void *)&address, sizeof(address));
	}
	library->loaded = true;
	return NULL;
}
