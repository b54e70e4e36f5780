/*
 * The collector plug-in for PAPI. Each thread has one running event set for each component, and a
 * measurement is the difference of two readings, so measurements can nest.
 */
#include <errno.h>
#include <math.h>
#include <papi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

#include "client-lib/include/kprof.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

#define MAX_EVENTS KPROF_METRICS_MAX

/*
 * PAPI switches all of perf off on a CPU that it does not know, and a container may forbid perf.
 * The kernel counts these for each thread in any case.
 */
enum substitute {
	SUBSTITUTE_NONE,
	SUBSTITUTE_CLOCK,
	SUBSTITUTE_FAULTS,
	SUBSTITUTE_MINOR_FAULTS,
	SUBSTITUTE_MAJOR_FAULTS,
};

static const char *const substitute_names[] = {
	[SUBSTITUTE_CLOCK] = "perf::TASK-CLOCK",
	[SUBSTITUTE_FAULTS] = "perf::PAGE-FAULTS",
	[SUBSTITUTE_MINOR_FAULTS] = "perf::MINOR-FAULTS",
	[SUBSTITUTE_MAJOR_FAULTS] = "perf::MAJOR-FAULTS",
};

struct papi_event {
	const char *name;
	enum substitute substitute;
	int code;
	int component;
	bool usable;
	bool is_double;
	/* A level such as a temperature, of which the last reading counts. */
	bool is_absolute;
};

/* What one thread counts. */
struct counters {
	size_t set_count;
	struct event_set {
		int handle;
		int component;
		bool running;
		size_t event_count;
		size_t events[MAX_EVENTS];
	} sets[MAX_EVENTS];
};

struct reading {
	bool valid[MAX_EVENTS];
	long long values[MAX_EVENTS];
};

/* PAPI lets a thread run only one set of a component, so there is one list for the process. */
static atomic_bool opened;
static char *names;
static struct papi_event events[MAX_EVENTS];
static size_t event_count;
static pthread_key_t key;
/* A child has the parent's counters, and could only read or stop those. */
static bool forked;

static void note_fork(void)
{
	forked = true;
}

static void release_sets(struct counters *counters)
{
	for (size_t i = 0; i < counters->set_count; i++) {
		long long unused[MAX_EVENTS];
		if (counters->sets[i].running)
			PAPI_stop(counters->sets[i].handle, unused);
		PAPI_cleanup_eventset(counters->sets[i].handle);
		PAPI_destroy_eventset(&counters->sets[i].handle);
	}
}

static void end_thread(void *counters)
{
	if (!forked) {
		release_sets(counters);
		PAPI_unregister_thread();
	}
	free(counters);
}

static int add_event(struct counters *counters, size_t index)
{
	struct event_set *set = counters->sets;
	while (set < counters->sets + counters->set_count &&
	       set->component != events[index].component)
		set++;
	if (set == counters->sets + counters->set_count) {
		*set = (struct event_set){.handle = PAPI_NULL,
					  .component = events[index].component};
		int rc = PAPI_create_eventset(&set->handle);
		if (rc != PAPI_OK)
			return rc;
		counters->set_count++;
	}
	int rc = PAPI_add_event(set->handle, events[index].code);
	if (rc == PAPI_OK)
		set->events[set->event_count++] = index;
	return rc;
}

/* Sets each usable event's result to PAPI's own. Returns NULL if memory runs out. */
static struct counters *begin_thread(int results[MAX_EVENTS])
{
	struct counters *counters = calloc(1, sizeof(*counters));
	if (!counters || pthread_setspecific(key, counters) != 0) {
		free(counters);
		return NULL;
	}
	PAPI_register_thread();
	for (size_t i = 0; i < event_count; i++)
		if (events[i].usable)
			results[i] = add_event(counters, i);
	for (struct event_set *set = counters->sets; set < counters->sets + counters->set_count;
	     set++) {
		int rc = set->event_count ? PAPI_start(set->handle) : PAPI_ENOEVNT;
		set->running = rc == PAPI_OK;
		for (size_t i = 0; i < set->event_count; i++)
			results[set->events[i]] = rc;
	}
	return counters;
}

static bool has_usable_event(void)
{
	for (size_t i = 0; i < event_count; i++)
		if (events[i].usable)
			return true;
	return false;
}

static bool read_substitute(enum substitute substitute, long long *value)
{
	if (substitute == SUBSTITUTE_CLOCK) {
		*value = (long long)clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		return true;
	}
	struct rusage usage;
	if (substitute == SUBSTITUTE_NONE || getrusage(RUSAGE_THREAD, &usage) < 0)
		return false;
	*value = (substitute == SUBSTITUTE_MAJOR_FAULTS ? 0 : usage.ru_minflt) +
		 (substitute == SUBSTITUTE_MINOR_FAULTS ? 0 : usage.ru_majflt);
	return true;
}

static void take_reading(struct reading *reading)
{
	for (size_t i = 0; i < event_count; i++)
		reading->valid[i] = read_substitute(events[i].substitute, &reading->values[i]);
	if (forked || !has_usable_event())
		return;
	int results[MAX_EVENTS];
	const struct counters *counters = pthread_getspecific(key);
	if (!counters)
		counters = begin_thread(results);
	for (size_t s = 0; counters && s < counters->set_count; s++) {
		const struct event_set *set = &counters->sets[s];
		long long values[MAX_EVENTS];
		if (!set->running || PAPI_read(set->handle, values) != PAPI_OK)
			continue;
		for (size_t i = 0; i < set->event_count; i++) {
			reading->valid[set->events[i]] = true;
			reading->values[set->events[i]] = values[i];
		}
	}
}

static void *start(void *context, uint32_t device)
{
	(void)context;
	(void)device;
	struct reading *reading = calloc(1, sizeof(*reading));
	if (reading)
		take_reading(reading);
	return reading;
}

static double difference(const struct papi_event *event, long long first, long long last)
{
	if (event->is_absolute)
		first = 0;
	if (!event->is_double)
		return (double)(long long)((unsigned long long)last - (unsigned long long)first);
	double from;
	double to;
	memcpy(&from, &first, sizeof(from));
	memcpy(&to, &last, sizeof(to));
	return to - from;
}

static size_t stop(void *context, void *started, struct kprof_metric *values, size_t capacity)
{
	(void)context;
	struct reading *first = started;
	struct reading last = {0};
	take_reading(&last);
	size_t count = event_count < capacity ? event_count : capacity;
	for (size_t i = 0; i < count; i++) {
		values[i].name = events[i].name;
		values[i].value = first && first->valid[i] && last.valid[i]
					  ? difference(&events[i], first->values[i], last.values[i])
					  : NAN;
	}
	free(first);
	return count;
}

/* An event that is named twice is taken once. */
static bool split_names(char *rest)
{
	event_count = 0;
	for (const char *name; (name = strsep(&rest, ", "));) {
		size_t i = 0;
		while (i < event_count && strcmp(events[i].name, name) != 0)
			i++;
		if (!*name || i < event_count)
			continue;
		if (event_count == MAX_EVENTS)
			return false;
		events[event_count++] = (struct papi_event){.name = name};
	}
	return event_count > 0;
}

static unsigned long thread_id(void)
{
	return (unsigned long)pthread_self();
}

static int start_papi(void)
{
	if (PAPI_is_initialized() == PAPI_NOT_INITED) {
		int version = PAPI_library_init(PAPI_VER_CURRENT);
		if (version != PAPI_VER_CURRENT)
			return version < 0 ? version : PAPI_EINVAL;
	}
	if (pthread_key_create(&key, end_thread) != 0 || pthread_atfork(NULL, NULL, note_fork) != 0)
		return PAPI_ENOMEM;
	return PAPI_is_initialized() & PAPI_THREAD_LEVEL_INITED ? PAPI_OK
								: PAPI_thread_init(thread_id);
}

/* Whether it is one of perf's events that happen only in the kernel, and has no modifiers. */
static bool needs_kernel(const char *name)
{
	static const char prefix[] = "perf::";
	static const char *const scheduling[] = {
		"CONTEXT-SWITCHES",
		"CS",
		"PERF_COUNT_SW_CONTEXT_SWITCHES",
		"CPU-MIGRATIONS",
		"MIGRATIONS",
		"PERF_COUNT_SW_CPU_MIGRATIONS",
		"CGROUP-SWITCHES",
		"PERF_COUNT_SW_CGROUP_SWITCHES",
	};
	if (strncasecmp(name, prefix, strlen(prefix)) == 0)
		name += strlen(prefix);
	for (size_t i = 0; i < ARRAY_LENGTH(scheduling); i++)
		if (strcasecmp(name, scheduling[i]) == 0)
			return true;
	return false;
}

static int look_up(struct papi_event *event)
{
	/* PAPI counts only in user space unless told, and there these would always be 0. */
	char modified[PAPI_MAX_STR_LEN];
	snprintf(modified, sizeof(modified), "%s:u=1:k=1", event->name);
	int rc = PAPI_event_name_to_code(needs_kernel(event->name) ? modified : event->name,
					 &event->code);
	if (rc != PAPI_OK)
		return rc;
	PAPI_event_info_t info;
	if (PAPI_get_event_info(event->code, &info) == PAPI_OK) {
		event->is_double = info.data_type == PAPI_DATATYPE_FP64;
		event->is_absolute = info.value_type == PAPI_VALUETYPE_ABSOLUTE;
	}
	event->component = PAPI_get_event_component(event->code);
	event->usable = true;
	return PAPI_OK;
}

static bool take_substitute(struct papi_event *event)
{
	for (size_t i = SUBSTITUTE_NONE + 1; i < ARRAY_LENGTH(substitute_names); i++)
		if (strcasecmp(event->name, substitute_names[i]) == 0)
			*event = (struct papi_event){.name = event->name, .substitute = i};
	return event->substitute != SUBSTITUTE_NONE;
}

/* Why PAPI has switched off the component that this event would be of, or NULL. */
static const char *disabled_reason(const char *name)
{
	const char *end = strstr(name, ":::");
	char component[PAPI_MIN_STR_LEN] = "perf_event";
	if (end)
		snprintf(component, sizeof(component), "%.*s", (int)(end - name), name);
	int index = PAPI_get_component_index(component);
	const PAPI_component_info_t *info = index < 0 ? NULL : PAPI_get_component_info(index);
	if (!info)
		return end ? "this PAPI was built without that component" : NULL;
	return info->disabled && *info->disabled_reason ? info->disabled_reason : NULL;
}

/* Tries the events on this thread, and returns whether all of them can be counted. */
static bool try_events(char *message, size_t message_bytes)
{
	int results[MAX_EVENTS] = {0};
	int started = start_papi();
	for (size_t i = 0; i < event_count; i++)
		results[i] = started == PAPI_OK ? look_up(&events[i]) : started;
	if (has_usable_event())
		begin_thread(results);

	size_t length = 0;
	for (size_t i = 0; i < event_count; i++) {
		if (results[i] == PAPI_OK || take_substitute(&events[i]) || length >= message_bytes)
			continue;
		const char *cause = started == PAPI_OK ? disabled_reason(events[i].name) : NULL;
		cause = cause ? cause : PAPI_strerror(results[i]);
		length += (size_t)snprintf(message + length, message_bytes - length, "%s %s (%s)",
					   length ? "," : "on this machine PAPI cannot count",
					   events[i].name, cause ? cause : "unknown error");
	}
	return length == 0;
}

KPROF_API kprof_plugin_open_function kprof_plugin_open;

int kprof_plugin_open(const char *arguments, struct kprof_collector *collector, char *message,
		      size_t message_bytes)
{
	if (atomic_exchange(&opened, true)) {
		snprintf(message, message_bytes,
			 "the PAPI collector is loaded already: name all events at once");
		return -EEXIST;
	}
	free(names);
	names = strdup(arguments);
	if (!names || !split_names(names)) {
		snprintf(message, message_bytes,
			 "the PAPI collector needs 1 to %d events, as in "
			 "papi:PAPI_TOT_CYC,PAPI_TOT_INS",
			 MAX_EVENTS);
		opened = false;
		return -EINVAL;
	}
	collector->start = start;
	collector->stop = stop;
	return try_events(message, message_bytes) ? 0 : -ENODATA;
}
