/* Finds the first loaded copy of the library by its soname. */
#include "client-lib/base/first_loaded_copy.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

void *first_loaded_copy_find(const char *function)
{
	static const char in_this_copy;
	void *first = dlopen("libkprof.so.0", RTLD_NOW | RTLD_NOLOAD);
	void *found = first ? dlsym(first, function) : NULL;
	Dl_info theirs;
	Dl_info ours;
	bool other = found && dladdr(found, &theirs) && dladdr(&in_this_copy, &ours) &&
		     theirs.dli_fbase != ours.dli_fbase;
	/* The program must not find an error of ours at its next call of dlerror. */
	dlerror();
	return other ? found : NULL;
}
