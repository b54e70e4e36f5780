#include "client-lib/process/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client-lib/base/log.h"
#include "client-lib/base/thread.h"
#include "client-lib/buffer/recorder.h"
#include "client-lib/process/sender_thread.h"
#include "client-lib/process/shared.h"
#include "client-lib/process/source.h"
#include "client-lib/sender/notes.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/wire/message_copy.h"

/* A little under the promised two seconds, so that waking up fits in too. */
#define EXIT_WAIT_NS (1900 * MILLISECOND_NS)
#define EXIT_LOOK_NS (10 * MILLISECOND_NS)
/* With no daemon there, the exit gives up on a tracer that has not returned for this long. */
#define EXIT_STUCK_NS (100 * MILLISECOND_NS)

static struct process *const process = &shared.process;

void runtime_keep_inherited(void *memory)
{
	static void *volatile kept[64];
	static size_t count;
	if (memory)
		kept[count++ % ARRAY_LENGTH(kept)] = memory;
}

/* The parent's memory is left as it is: its sender thread may have been changing it. */
static void begin_child(void)
{
	int program_errno = errno;
	for (struct source *source = process->sources; source; source = source->next)
		if (source->sender)
			sender_disown(source->sender);
	runtime_keep_inherited(process->sources);
	runtime_keep_inherited(process->recorders);
	runtime_keep_inherited(process->chunks);
	runtime_keep_inherited(process->spare_chunks);
	memset(process, 0, sizeof(*process));
	recorders_forget();
	shared_init();
	shared_unlock();
	errno = program_errno;
}

/* Without the fork handlers a child could hang on the lock, so then nothing is recorded. */
static bool usable;

static __attribute__((constructor(101))) void begin_process(void)
{
	shared_init();
	thread_init();
	usable = recorders_init() == 0 &&
		 pthread_atfork(shared_lock, shared_unlock, begin_child) == 0;
}

/* At the first use and not when loaded, since programs set variables such as RANK themselves. */
static void load_locked(void)
{
	if (process->loaded)
		return;
	settings_load(&shared.settings, &shared.chosen);
	if (!usable)
		shared.settings.traced = 0;
	identity_load_environment(&shared.identity);
	if (!shared.level_chosen)
		shared.level = shared.settings.level;
	process->pid = getpid();
	process->recording = shared.settings.traced;
	process->loaded = true;
}

void runtime_load(void)
{
	int program_errno = errno;
	shared_lock();
	load_locked();
	shared_unlock();
	errno = program_errno;
}

bool runtime_is_tracing(enum family family)
{
	runtime_load_once();
	return shared.settings.traced & TRACE_BIT(family);
}

static int start_locked(void)
{
	load_locked();
	if (process->started || process->closed || !shared.settings.traced)
		return 0;
	source_present();
	int rc = sender_thread_start();
	if (rc < 0 && !process->start_backoff.failures)
		log_line("cannot start a thread: error %d", -rc);
	backoff_note(&process->start_backoff, rc == 0);
	process->started = rc == 0;
	return rc;
}

int runtime_start(void)
{
	if (process->started)
		return 0;
	if (backoff_is_waiting(&process->start_backoff))
		return -EAGAIN;
	shared_lock();
	int rc = start_locked();
	shared_unlock();
	return rc;
}

void runtime_count_loss(Kprof__LossCause cause, uint64_t count)
{
	runtime_count_loss_between(cause, count, 0, 0);
}

void runtime_count_loss_between(Kprof__LossCause cause, uint64_t count, uint64_t first_ns,
				uint64_t last_ns)
{
	if (last_ns == 0 || last_ns > LIMIT_TIME_NS)
		last_ns = clock_wall_ns();
	if (first_ns == 0 || first_ns > last_ns)
		first_ns = last_ns;
	int program_errno = errno;
	runtime_start();
	loss_counter_add(&process->lost, (struct lost_records){cause, count, first_ns, last_ns});
	errno = program_errno;
}

int runtime_configure(const struct options *options)
{
	shared_lock();
	int rc = process->started || process->sources || process->recorders ? -EBUSY : 0;
	if (rc == 0) {
		shared.chosen = *options;
		if (process->loaded)
			settings_load(&shared.settings, &shared.chosen);
	}
	shared_unlock();
	return rc;
}

/* The tracer may hold finished work, which ran under the identity that is about to change. */
static struct identity *lock_identity(void)
{
	shared_lock();
	const struct tracer *tracer = process->tracer;
	shared_unlock();
	if (tracer && tracer->collect)
		tracer->collect();
	shared_lock();
	load_locked();
	return &shared.identity;
}

static int unlock_identity(int changed)
{
	if (changed > 0)
		source_retire_present();
	shared_unlock();
	return changed < 0 ? changed : 0;
}

int runtime_set_job(const char *job)
{
	return unlock_identity(identity_set_job(lock_identity(), job));
}

int runtime_set_rank(uint32_t rank)
{
	return unlock_identity(identity_set_rank(lock_identity(), rank));
}

int runtime_set_label(const char *key, const char *value)
{
	return unlock_identity(identity_set_label(lock_identity(), key, value));
}

void runtime_set_level(uint32_t level)
{
	shared_lock();
	shared.level_chosen = true;
	shared.level = level;
	shared_unlock();
}

void runtime_note_shortfall(const char *reason)
{
	log_line("%s", reason);
	shared.shortfall = reason;
}

uint32_t runtime_open_span(uint64_t from_ns)
{
	shared_lock();
	start_locked();
	struct source *source = process->source;
	uint32_t number = process->span_count++;
	process->span_open = true;
	process->span_from_ns = from_ns;
	if (source)
		source_open_span(source);
	shared_unlock();
	return number;
}

void runtime_close_span(uint64_t to_ns)
{
	shared_lock();
	process->span_open = false;
	for (struct source *source = process->sources; source; source = source->next)
		source_close_span(source, to_ns);
	shared_unlock();
}

void *first_loaded_copy_find(const char *function)
{
	void *first = dlopen("libkprof.so.0", RTLD_NOW | RTLD_NOLOAD);
	void *found = first ? dlsym(first, function) : NULL;
	Dl_info theirs;
	Dl_info ours;
	bool other = found && dladdr(found, &theirs) && dladdr(&usable, &ours) &&
		     theirs.dli_fbase != ours.dli_fbase;
	dlerror();
	return other ? found : NULL;
}

int runtime_describe_device(const Kprof__Device *device)
{
	if (device->ordinal >= LIMIT_DEVICES)
		return -E2BIG;
	Kprof__Device *copy = message_copy(&device->base);
	if (!copy)
		return -ENOMEM;

	shared_lock();
	size_t i = 0;
	while (i < shared.device_count && shared.devices[i]->ordinal != device->ordinal)
		i++;
	bool known = i < shared.device_count;
	if (!known)
		shared.devices[shared.device_count++] = copy;
	shared_unlock();
	if (known)
		kprof__device__free_unpacked(copy, NULL);
	return known ? -EEXIST : 0;
}

void runtime_describe_versions(const Kprof__Versions *versions)
{
	shared_lock();
	process->versions = *versions;
	process->version_changes++;
	shared_unlock();
}

/* Whether this process has anything to send. A start that failed is tried again. */
static bool is_in_use(void)
{
	bool lost = !loss_counter_is_empty(&process->lost);
	return shared.settings.traced &&
	       (process->started || process->sources || process->tracer || lost);
}

static int flush_locked(uint64_t deadline_ns)
{
	if (!is_in_use())
		return 0;
	int rc = process->closed ? -ESHUTDOWN : start_locked();
	if (rc < 0)
		return rc;

	uint64_t ticket = ++process->flush_asked;
	shared_wake();
	while (process->flush_stored < ticket && process->flush_failed < ticket)
		if (!shared_wait(&shared.answer, deadline_ns))
			return -ETIMEDOUT;
	return process->flush_stored >= ticket ? 0 : -ENOTCONN;
}

int runtime_flush(uint32_t timeout_ms)
{
	uint64_t deadline_ns = clock_steady_ns() + timeout_ms * MILLISECOND_NS;
	shared_lock();
	int rc = flush_locked(deadline_ns);
	shared_unlock();
	return rc;
}

static bool is_stuck_for_nothing(void)
{
	uint64_t since_ns = process->needless_call_ns;
	return since_ns && clock_steady_ns() - since_ns > EXIT_STUCK_NS;
}

static void wait_for_ending(enum ending ending, uint64_t deadline_ns)
{
	if (process->ending_asked < ending)
		process->ending_asked = ending;
	shared_wake();
	for (uint64_t now_ns; process->ending_done < ending && !is_stuck_for_nothing() &&
			      (now_ns = clock_steady_ns()) < deadline_ns;)
		shared_wait(&shared.answer, now_ns + EXIT_LOOK_NS);
	if (process->ending_done < ending)
		log_line("exiting without waiting any longer");
}

/*
 * The exit may come from a signal handler that interrupted this thread inside the lock, so even
 * the wait for the lock has an end.
 */
static bool lock_for_exit(void)
{
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	uint64_t deadline_ns = clock_steady_ns() + EXIT_WAIT_NS / 4;
	while (pthread_mutex_trylock(&shared.lock) != 0) {
		if (clock_steady_ns() > deadline_ns)
			return false;
		nanosleep(&pause, NULL);
	}
	return true;
}

/* Needs the lock, and releases it meanwhile. */
static void end_without_thread(uint64_t deadline_ns)
{
	/* This thread takes the sender thread's place, so no other may start one. */
	process->started = true;
	process->ending_asked = ENDING_GOODBYE;
	shared_unlock();
	sender_thread_finish_here(deadline_ns);
	shared_lock();
}

static void end(enum ending ending)
{
	int program_errno = errno;
	uint64_t began_ns = clock_steady_ns();
	/* A child made by vfork or a bare clone has another pid, and no thread of ours. */
	if (process->loaded && process->pid == getpid() && lock_for_exit()) {
		uint64_t deadline_ns = began_ns + EXIT_WAIT_NS - process->exit_waited_ns;
		if (!is_in_use())
			process->closed = ending == ENDING_GOODBYE;
		else if (start_locked() == 0)
			wait_for_ending(ending, deadline_ns);
		else if (ending == ENDING_GOODBYE)
			end_without_thread(deadline_ns);
		process->exit_waited_ns += clock_steady_ns() - began_ns;
		shared_unlock();
	}
	errno = program_errno;
}

static void end_tracer(void)
{
	end(ENDING_TRACER);
}

/* After the program's own exit handlers and destructors, which may still record. */
static __attribute__((destructor(101))) void end_process(void)
{
	end(ENDING_GOODBYE);
}

void runtime_attach_tracer(const struct tracer *tracer)
{
	if (atexit(end_tracer) != 0)
		log_line("cannot register an exit handler");
	shared_lock();
	process->tracer = tracer;
	start_locked();
	shared_wake();
	shared_unlock();
}
