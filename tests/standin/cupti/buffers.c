/* Asks the stand-in CUPTI's client for buffers, fills them and gives them back. */
#include "tests/standin/cupti/buffers.h"

#include "proto/util/array.h"
#include "tests/standin/cupti/entry.h"
#include "tests/standin/cupti/names.h"
#include "tests/standin/cupti/release.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORKER_PERIOD_MS 20

struct unfinished {
	size_t offset;
	uint64_t start_ns, end_ns;
};

struct client_buffer {
	struct client_buffer *next;
	uint8_t *data;
	size_t size, used, records, max_records;
	pid_t thread; /* 0: any */
	bool full;
	CUpti_BuffersCallbackCompleteFunc complete;
	struct unfinished *unfinished;
	size_t unfinished_count, unfinished_capacity;
};

enum selection {
	SELECT_FULL,
	SELECT_FINISHED,
	SELECT_ALL
};

struct buffer_settings buffer_settings;

/* Held while a buffer is asked for, and not while one is given back. Guards all below. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static struct client_buffer *newest_first;
static uint64_t dropped;

/* Each is held through its deliveries. The worker and a flush may deliver at the same time. */
static pthread_mutex_t worker_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t flush_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void take(pthread_mutex_t *mutex)
{
	if (pthread_mutex_lock(mutex))
		calls_misuse("a CUPTI call inside a buffer callback would deadlock");
}

static void prepare_memory(uint8_t *data, size_t size)
{
	if ((uintptr_t)data % 8)
		calls_misuse("a buffer is not aligned to 8 bytes");
	if (!buffer_settings.promised_zeroed)
		memset(data, 0, size);
	else if (size && (data[0] || memcmp(data, data + 1, size - 1) != 0))
		calls_misuse("a buffer was promised to be zeroed, and is not");
}

static struct client_buffer *ask_for_buffer(pid_t thread)
{
	uint8_t *data = NULL;
	size_t size = 0, max_records = 0;
	request_buffer(&data, &size, &max_records);
	if (!data && !release.survives_null_buffer)
		calls_misuse("the client gave no buffer, which crashes this release");
	if (!data)
		return NULL;
	prepare_memory(data, size);

	struct client_buffer *buffer = malloc(sizeof(*buffer));
	if (!buffer)
		calls_misuse("out of memory");
	*buffer = (struct client_buffer){.next = newest_first,
					 .data = data,
					 .size = size,
					 .max_records = max_records ? max_records : SIZE_MAX,
					 .thread = thread,
					 .complete = complete_buffer};
	newest_first = buffer;
	return buffer;
}

static bool has_room(struct client_buffer *buffer, size_t bytes)
{
	buffer->full |=
		buffer->size - buffer->used < bytes || buffer->records == buffer->max_records;
	return !buffer->full;
}

/* Returns a buffer with room, or NULL after counting the record as dropped. */
static struct client_buffer *find_room(size_t bytes)
{
	pid_t thread = buffer_settings.per_thread ? gettid() : 0;
	struct client_buffer *buffer = newest_first;
	while (buffer && buffer->thread != thread)
		buffer = buffer->next;
	if (buffer && has_room(buffer, bytes))
		return buffer;

	buffer = request_buffer ? ask_for_buffer(thread) : NULL;
	if (buffer && has_room(buffer, bytes))
		return buffer;
	dropped++;
	return NULL;
}

static void append(struct client_buffer *buffer, const union record *record, size_t bytes)
{
	memcpy(buffer->data + buffer->used, record, bytes);
	buffer->used += bytes;
	buffer->records++;
}

static void note_unfinished(struct client_buffer *buffer, const struct work *work)
{
	if (ARRAY_RESERVE(buffer->unfinished, buffer->unfinished_capacity,
			  buffer->unfinished_count + 1))
		calls_misuse("out of memory");
	buffer->unfinished[buffer->unfinished_count++] =
		(struct unfinished){buffer->used, work->start_ns, work->end_ns};
}

void buffers_add_work(const struct work *work, uint32_t thread)
{
	size_t bytes = record_bytes(work->kind) ?: RECORD_MAX_BYTES;
	take(&lock);
	struct client_buffer *buffer = find_room(bytes);
	if (buffer) {
		struct work shared = *work;
		union record record;
		shared.name = names_share(work->name);
		record_from_work(&record, &shared, thread);
		if (work->state != WORK_FINISHED)
			note_unfinished(buffer, work);
		append(buffer, &record, bytes);
	}
	pthread_mutex_unlock(&lock);
}

void buffers_add_device(const struct gpu *gpu, const struct device *device)
{
	size_t bytes = record_bytes(CUPTI_ACTIVITY_KIND_DEVICE);
	take(&lock);
	struct client_buffer *buffer = find_room(bytes);
	if (buffer) {
		union record record;
		record_from_device(&record, gpu, device);
		append(buffer, &record, bytes);
	}
	pthread_mutex_unlock(&lock);
}

void buffers_add_record(const union record *record)
{
	size_t bytes = record_bytes(record->kind);
	take(&lock);
	struct client_buffer *buffer = find_room(bytes);
	if (buffer)
		append(buffer, record, bytes);
	pthread_mutex_unlock(&lock);
}

void buffers_finish_work(void)
{
	take(&lock);
	for (struct client_buffer *buffer = newest_first; buffer; buffer = buffer->next) {
		for (size_t i = 0; i < buffer->unfinished_count; i++) {
			const struct unfinished *work = &buffer->unfinished[i];
			record_set_times(buffer->data + work->offset, work->start_ns, work->end_ns);
		}
		buffer->unfinished_count = 0;
	}
	pthread_mutex_unlock(&lock);
}

static bool is_selected(const struct client_buffer *buffer, enum selection selection)
{
	return selection == SELECT_ALL ||
	       (buffer->unfinished_count == 0 && (buffer->full || selection == SELECT_FINISHED));
}

static struct client_buffer *detach(enum selection selection)
{
	struct client_buffer *selected = NULL, **tail = &selected;
	bool to_owner = getenv("STANDIN_BUFFERS_TO_OWNER") != NULL;
	take(&lock);
	for (struct client_buffer **link = &newest_first, *buffer; (buffer = *link);) {
		if (!is_selected(buffer, selection)) {
			link = &buffer->next;
			continue;
		}
		if (!to_owner)
			buffer->complete = complete_buffer;
		*link = buffer->next;
		*tail = buffer;
		tail = &buffer->next;
	}
	*tail = NULL;
	pthread_mutex_unlock(&lock);
	return selected;
}

/* Swaps neighbours of one kind, so that records are out of order within a buffer too. */
static void disorder(struct client_buffer *buffer)
{
	for (uint8_t *at = buffer->data, *end = at + buffer->used; at < end;) {
		CUpti_ActivityKind kind = ((CUpti_Activity *)at)->kind;
		size_t bytes = record_bytes(kind);
		if (bytes == 0)
			return;
		uint8_t *next = at + bytes;
		if (next < end && ((CUpti_Activity *)next)->kind == kind) {
			union record first;
			memcpy(&first, at, bytes);
			memcpy(at, next, bytes);
			memcpy(next, &first, bytes);
			next += bytes;
		}
		at = next;
	}
}

static void deliver(enum selection selection)
{
	for (struct client_buffer *buffer = detach(selection), *next; buffer; buffer = next) {
		next = buffer->next;
		disorder(buffer);
		buffer->complete(NULL, 0, buffer->data, buffer->size, buffer->used);
		free(buffer->unfinished);
		free(buffer);
	}
}

static void *run_worker(void *unused)
{
	pthread_setname_np(pthread_self(), "cupti-worker");
	entry_note_worker();
	for (;;) {
		usleep(1000 * (buffer_settings.period_ms ?: WORKER_PERIOD_MS));
		take(&worker_lock);
		deliver(SELECT_FULL);
		pthread_mutex_unlock(&worker_lock);
	}
	return unused;
}

static void start_worker(void)
{
	pthread_t worker;
	if (pthread_create(&worker, NULL, run_worker, NULL))
		calls_misuse("cannot start the worker");
	pthread_detach(worker);
}

void buffers_register(CUpti_BuffersCallbackRequestFunc request,
		      CUpti_BuffersCallbackCompleteFunc complete)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_worker);
	take(&lock);
	request_buffer = request;
	complete_buffer = complete;
	pthread_mutex_unlock(&lock);
}

bool buffers_flush(bool forced)
{
	take(&lock);
	bool registered = request_buffer != NULL;
	pthread_mutex_unlock(&lock);

	take(&flush_lock);
	deliver(forced ? SELECT_ALL : SELECT_FINISHED);
	/* A flush returns only when what the worker took before it has arrived too. */
	take(&worker_lock);
	pthread_mutex_unlock(&worker_lock);
	pthread_mutex_unlock(&flush_lock);
	return registered;
}

void buffers_finalize(void)
{
	buffers_flush(true);
	take(&lock);
	request_buffer = NULL;
	complete_buffer = NULL;
	dropped = 0;
	pthread_mutex_unlock(&lock);
}

void buffers_unload_names(void)
{
	buffers_finish_work();
	buffers_flush(false);
	take(&lock);
	names_unload();
	pthread_mutex_unlock(&lock);
}

void buffers_count_dropped(uint64_t count)
{
	take(&lock);
	dropped += count;
	pthread_mutex_unlock(&lock);
}

uint64_t buffers_take_dropped(void)
{
	take(&lock);
	uint64_t count = dropped;
	dropped = 0;
	pthread_mutex_unlock(&lock);
	return count;
}
