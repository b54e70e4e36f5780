/* Loads metric collectors, and starts and stops them around ranges and host-timed kernels. */
#include "client-lib/tracers/host/collectors.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "client-lib/base/intern.h"
#include "client-lib/base/keeping_errno.h"
#include "client-lib/base/sized.h"
#include "client-lib/tracers/host/tracer.h"

#define MESSAGE_BYTES (LIMIT_TEXT_BYTES + 1)

enum readiness {
	READINESS_UNKNOWN,
	READINESS_READY,
	READINESS_REFUSED,
};

static struct collector {
	struct kprof_collector calls;
	/* The last is the host's. */
	atomic_uchar readiness[LIMIT_DEVICES + 1];
} collectors[COLLECTORS_MAX];
static atomic_uint collector_count;
atomic_uint collectors_expected = 1;

/* For adding and for init, which may add another. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void begin_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

/* The loader's own name for this library may be relative to a folder that the program leaves. */
static char own_folder[PATH_MAX];

static __attribute__((constructor(102))) void begin_process(void)
{
	int program_errno = errno;
	pthread_atfork(NULL, NULL, begin_child);
	Dl_info own;
	if (dladdr(own_folder, &own) && realpath(own.dli_fname, own_folder))
		*strrchr(own_folder, '/') = '\0';
	errno = program_errno;
}

int kprof_collector_add(const struct kprof_collector *collector)
{
	struct kprof_collector spare;
	collector = sized_read(collector, &spare, sizeof(spare));
	if (!collector || !collector->start || !collector->stop)
		return -EINVAL;
	pthread_mutex_lock(&lock);
	bool room = collector_count < COLLECTORS_MAX;
	if (room) {
		collectors[collector_count].calls = *collector;
		collector_count++;
		collectors_expected++;
	}
	pthread_mutex_unlock(&lock);
	return room ? 0 : -E2BIG;
}

/* A name with a slash is a path. Any other is a file in kprof/ beside this library. */
static kprof_plugin_open_function *find_plugin(const char *name, int length, char *message)
{
	char path[2 * PATH_MAX];
	if (memchr(name, '/', (size_t)length))
		snprintf(path, sizeof(path), "%.*s", length, name);
	else
		snprintf(path, sizeof(path), "%s/kprof/%.*s.so", own_folder, length, name);
	void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	kprof_plugin_open_function *open = plugin ? dlsym(plugin, "kprof_plugin_open") : NULL;
	if (!open)
		snprintf(message, MESSAGE_BYTES, "cannot load the collector '%.*s': %s", length,
			 name, dlerror());
	return open;
}

static int load(const char *request, char message[MESSAGE_BYTES])
{
	size_t length = strcspn(request, ":");
	kprof_plugin_open_function *open = find_plugin(request, (int)length, message);
	if (!open)
		return -ENOENT;
	struct kprof_collector collector = {.size = sizeof(collector)};
	const char *arguments = request + length + (request[length] == ':');
	int rc = open(arguments, &collector, message, MESSAGE_BYTES);
	if (rc < 0 && !*message)
		snprintf(message, MESSAGE_BYTES, "the collector '%s' gave error %d", request, -rc);
	if (rc < 0 && rc != -ENODATA)
		return rc;
	int added = kprof_collector_add(&collector);
	if (added < 0)
		snprintf(message, MESSAGE_BYTES, "cannot add the collector '%s': %s", request,
			 added == -E2BIG ? "there are too many" : "it lacks start or stop");
	return added < 0 ? added : rc;
}

/* The daemon is told of all faults so far, in one text. */
void collectors_note_fault(const char *message)
{
	static char faults[MESSAGE_BYTES];
	int program_errno = errno;
	pthread_mutex_lock(&lock);
	size_t length = strlen(faults);
	if (!strstr(faults, message)) {
		snprintf(faults + length, sizeof(faults) - length, "%s%s", length ? "; " : "",
			 message);
		const char *lasting = intern_text(faults);
		tracer_note_degraded(&host_tracer,
				     lasting ? lasting : "a metric collector has failed");
	}
	pthread_mutex_unlock(&lock);
	errno = program_errno;
}

static int load_and_tell(const char *request, char *message, size_t message_bytes)
{
	char text[MESSAGE_BYTES] = "";
	int rc = load(request, text);
	if (rc < 0)
		collectors_note_fault(text);
	if (message && message_bytes)
		snprintf(message, message_bytes, "%s", rc < 0 ? text : "");
	return rc;
}

int kprof_collector_load(const char *request, char *message, size_t message_bytes)
{
	if (request && *request)
		return KEEPING_ERRNO(load_and_tell(request, message, message_bytes));
	if (message && message_bytes)
		snprintf(message, message_bytes, "no collector was named");
	return -EINVAL;
}

static void load_from_environment(void)
{
	const char *variable = settings_variable("KPROF_COLLECT");
	char *list = variable ? strdup(variable) : NULL;
	if (variable && !list)
		collectors_note_fault("there was no memory to read KPROF_COLLECT");
	for (char *rest = list, *request; (request = strsep(&rest, ";"));)
		if (*request)
			load_and_tell(request, NULL, 0);
	free(list);
	collectors_expected--;
}

static bool is_ready(struct collector *collector, uint32_t device)
{
	if (!collector->calls.init)
		return true;
	atomic_uchar *readiness =
		&collector->readiness[device == KPROF_DEVICE_HOST ? LIMIT_DEVICES : device];
	if (*readiness == READINESS_UNKNOWN) {
		pthread_mutex_lock(&lock);
		if (*readiness == READINESS_UNKNOWN)
			*readiness = collector->calls.init(collector->calls.context, device) == 0
					     ? READINESS_READY
					     : READINESS_REFUSED;
		pthread_mutex_unlock(&lock);
	}
	return *readiness == READINESS_READY;
}

void collectors_start(struct measurement *measurement, uint32_t device)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_from_environment);
	measurement->running = 0;
	if (device >= LIMIT_DEVICES && device != KPROF_DEVICE_HOST)
		return;
	for (unsigned i = 0; i < collector_count; i++) {
		const struct kprof_collector *calls = &collectors[i].calls;
		if (!is_ready(&collectors[i], device))
			continue;
		measurement->started[i] = calls->start(calls->context, device);
		measurement->running |= 1U << i;
	}
}

void collectors_stop(struct measurement *measurement, struct metrics *metrics)
{
	/* Last first, so that each measures as little of the others as it can. */
	for (unsigned i = COLLECTORS_MAX; measurement->running && i-- > 0;) {
		if (!(measurement->running & 1U << i))
			continue;
		const struct kprof_collector *calls = &collectors[i].calls;
		struct kprof_metric values[KPROF_METRICS_MAX];
		size_t count = calls->stop(calls->context, measurement->started[i], values,
					   KPROF_METRICS_MAX);
		if (count > KPROF_METRICS_MAX || metrics_add(metrics, values, count) < 0)
			collectors_note_fault(
				"a collector's values were left out: they had no name, were "
				"over a limit, or found no memory");
	}
}
