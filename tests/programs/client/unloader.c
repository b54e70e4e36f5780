/* unloader LIBRARY: three times, a thread loads it, records a kernel, unloads it, and then ends. */
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "client-lib/include/kprof.h"

static void *use_once(void *path)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		return NULL;
	__typeof__(kprof_kernel_record) *record = dlsym(library, "kprof_kernel_record");
	struct kprof_kernel kernel = {sizeof(kernel), .name = "loaded", .start_ns = 1, .end_ns = 2};
	int rc = record(&kernel);
	return dlclose(library) == 0 && rc == 0 ? path : NULL;
}

int main(int count, char **words)
{
	void *result = count == 2 ? words[1] : NULL;
	for (int round = 0; result && round < 3; round++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, use_once, words[1]) != 0)
			return 1;
		pthread_join(thread, &result);
	}
	return !result;
}
