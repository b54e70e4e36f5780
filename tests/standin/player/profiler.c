/* Runs the player's commands that load, start and stop another profiler. */
#include "tests/standin/player/profiler.h"

#include "tests/standin/player/launches.h"
#include "tests/standin/profilers/profiler.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const struct profiler *kineto, *active;
static size_t pool_limit_at_start;
static bool cpu_only;

static void *load(const struct step *step, const char *path, int binding)
{
	void *library = dlopen(path, binding | RTLD_LOCAL);
	if (!library)
		step_fail(step, "cannot load", dlerror());
	return library;
}

static void *find_loaded(const char *soname)
{
	return dlopen(soname, RTLD_NOW | RTLD_NOLOAD);
}

void *profiler_find_cupti(const struct step *step)
{
	void *cupti = find_loaded("libcupti.so.13") ?: find_loaded("libcupti.so.12");
	if (cupti)
		return cupti;
	return load(step, getenv("KPROF_CUPTI") ?: STANDIN_FOLDER "/13.0/libcupti.so.13", RTLD_NOW);
}

void play_load(const struct step *step)
{
	load(step, step_text(step, "path") ?: "", RTLD_NOW);
}

void play_subscribe(const struct step *step)
{
	static CUpti_SubscriberHandle subscriber;
	void *cupti = profiler_find_cupti(step);
	if (!subscriber)
		PROFILER_REQUIRE(PROFILER_FIND(cupti, cuptiSubscribe)(&subscriber, NULL, NULL));
}

void play_load_kineto(const struct step *step)
{
	static const char *const bindings[] = {"lazy", "now", "got", NULL};
	char path[PATH_MAX];
	if (kineto)
		step_fail(step, "already loaded", "Kineto");
	int major = profiler_find_cupti(step) == find_loaded("libcupti.so.13") ? 13 : 12;
	snprintf(path, sizeof(path), STANDIN_FOLDER "/kineto/libkineto%d_%s.so", major,
		 bindings[step_choice(step, "binding", bindings, 0)]);
	kineto = dlsym(load(step, path, RTLD_LAZY), "profiler_kineto");
}

static size_t read_pool_limit(const struct step *step)
{
	return PROFILER_FIND(profiler_find_cupti(step), standin_cupti_pool_limit)();
}

void play_profile_start(const struct step *step)
{
	static const char *const names[] = {"kineto", "xla", "proton", NULL};
	size_t choice = step_choice(step, "as", names, 0);
	if (active)
		step_fail(step, "a profile is running", "use profile_stop first");
	cpu_only = step_number(step, "cpu_only", 0);
	if (cpu_only && choice != 0)
		step_fail(step, "only Kineto has this option", "cpu_only");
	if (choice == 0 && !kineto)
		play_load_kineto(step);

	active = (const struct profiler *[]){kineto, &profiler_xla, &profiler_proton}[choice];
	active->start(profiler_find_cupti(step), cpu_only);
	pool_limit_at_start = read_pool_limit(step);
}

void play_profile_stop(const struct step *step)
{
	if (!active)
		step_fail(step, "no profile is running", "use profile_start first");
	/* A limit that was lowered in mid-profile shows, unless the GPU was not being traced. */
	size_t pool_limit = read_pool_limit(step);
	if (cpu_only || pool_limit_at_start < pool_limit)
		pool_limit = pool_limit_at_start;
	if (!cpu_only)
		launches_finish();

	struct profile seen = active->stop();
	active = NULL;
	printf("{\"kernels\":%" PRIu64 ",\"copies\":%" PRIu64 ",\"kernel_ns\":%" PRIu64
	       ",\"other\":%" PRIu64 ",\"foreign_buffers\":%" PRIu64 ",\"dropped\":%" PRIu64
	       ",\"pool_limit\":%zu}\n",
	       seen.kernels, seen.copies, seen.kernel_ns, seen.other, seen.foreign_buffers,
	       seen.dropped, pool_limit);
	fflush(stdout);
}

void play_profile_report(const struct step *step)
{
	(void)step;
	printf("{\"kept_bytes\":%zu}\n", kineto ? kineto->kept_bytes() : 0);
	fflush(stdout);
}
