/* Assigns a pid and a tid to each process, GPU and stream of a timeline, and names them. */
#include "tools/kprofctl/export/tracks.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/model/records.h"
#include "proto/util/hash.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/job.h"
#include "tools/kprofctl/import/formats/kineto_keys.h"
#include "tools/kprofctl/output/escape.h"

/* Linux never uses a pid or tid this large. */
#define FIRST_SYNTHETIC_ID (UINT32_C(1) << 22)
/* Perfetto drops a slice that starts inside another and ends after it, so a stream has rows. */
#define STREAM_ROWS 16

struct track_process {
	UT_hash_handle hh;
	uint32_t id;
	uint64_t rank;
	char *host;
	char members[]; /* of its entry in the document, which tell it from all others */
};

struct track_device {
	UT_hash_handle hh;
	uint32_t index;
	/* Another host has another model under this index, so the file says nothing of it. */
	bool ambiguous;
	char members[];
};

struct track_key {
	enum {
		TRACK_TAKEN_PID,
		TRACK_GPU,   /* of a process, by ordinal */
		TRACK_STREAM /* of a GPU */
	} type;
	uint32_t pid;
	uint64_t number;
};

struct track {
	UT_hash_handle hh;
	struct track_key key;
	size_t rows;
	uint32_t ids[STREAM_ROWS];
	uint64_t ends_ns[STREAM_ROWS];
};

/* Returns the track with that key, or NULL if memory runs out. A new track has no rows. */
static struct track *find_track(struct tracks *tracks, struct track_key key)
{
	struct track *track;
	HASH_FIND(hh, tracks->tracks, &key, sizeof(key), track);
	if (track || !(track = calloc(1, sizeof(*track))))
		return track;
	track->key = key;
	HASH_ADD(hh, tracks->tracks, key, sizeof(key), track);
	if (HASH_ADDED(track))
		return track;
	free(track);
	return NULL;
}

static uint32_t claim_pid(struct tracks *tracks, uint64_t wanted)
{
	struct track *track = NULL;
	if (wanted < FIRST_SYNTHETIC_ID)
		track = find_track(tracks,
				   (struct track_key){TRACK_TAKEN_PID, (uint32_t)wanted, 0});
	return track && track->rows++ == 0 ? (uint32_t)wanted
					   : FIRST_SYNTHETIC_ID + tracks->synthetic_ids++;
}

/* Appends the event that names a process or a thread. The name is in tracks->scratch. */
static int name_track(struct tracks *tracks, const char *what, struct track_place place,
		      struct buffer *events)
{
	text_append_format(events,
			   ",\n{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%" PRIu32
			   ",\"tid\":%" PRIu32 ",\"args\":{\"name\":",
			   what, place.pid, place.tid);
	escape_json(events, text_finish(&tracks->scratch));
	text_append(events, "}}");
	return tracks->scratch.failed ? -ENOMEM : 0;
}

static void format_source(struct buffer *out, const Kprof__Source *source)
{
	text_append(out, source->job ?: source->program ?: "process");
	if (source->has_rank)
		text_append_format(out, " rank %" PRIu32, source->rank);
	if (source->has_pid)
		text_append_format(out, " pid %" PRIu32, source->pid);
	if (source->host)
		text_append_format(out, " on %s", source->host);
}

static void put_text(struct buffer *out, const char *key, const char *text)
{
	if (!text)
		return;
	text_append_format(out, ",\"%s\":", key);
	escape_json(out, text);
}

/* With no space after "rank", which HolisticTraceAnalysis would take for the file's. */
static const char *format_process(struct buffer *out, const Kprof__Source *source)
{
	buffer_clear(out);
	if (source->has_pid)
		text_append_format(out, ",\"pid\":%" PRIu32, source->pid);
	if (source->has_rank)
		text_append_format(out, ",\"rank\":%" PRIu32, source->rank);
	put_text(out, "host", source->host);
	put_text(out, "job", source->job);
	put_text(out, "namespace", job_of_source(source).namespace);
	put_text(out, "program", source->program);
	return text_finish(out);
}

static int add_process(struct tracks *tracks, const Kprof__Source *source, struct buffer *events,
		       uint32_t *id)
{
	struct buffer *scratch = &tracks->scratch;
	size_t length = scratch->length;
	struct track_process *process = calloc(1, sizeof(*process) + length + 1);
	if (!process)
		return -ENOMEM;
	memcpy(process->members, scratch->data, length);
	HASH_ADD(hh, tracks->processes, members, length, process);
	if (!HASH_ADDED(process)) {
		free(process);
		return -ENOMEM;
	}
	*id = process->id = claim_pid(tracks, source->has_pid ? source->pid : VALUE_UNKNOWN);
	process->rank = source->has_rank ? source->rank : VALUE_UNKNOWN;
	if (source->host && !(process->host = strdup(source->host)))
		return -ENOMEM;

	buffer_clear(scratch);
	format_source(scratch, source);
	return name_track(tracks, "process", (struct track_place){process->id, 0}, events);
}

int tracks_process(struct tracks *tracks, const Kprof__Source *source, bool may_add,
		   struct buffer *events, uint32_t *process)
{
	const char *members = format_process(&tracks->scratch, source);
	if (tracks->scratch.failed)
		return -ENOMEM;
	struct track_process *found;
	HASH_FIND(hh, tracks->processes, members, strlen(members), found);
	if (!found)
		return may_add ? add_process(tracks, source, events, process) : -ENOENT;
	*process = found->id;
	return 0;
}

static void format_limits(struct buffer *out, const Kprof__DeviceLimits *limits)
{
	size_t count;
	const struct kineto_key *keys = kineto_keys(PLACE_DEVICE, &count);
	const ProtobufCMessageDescriptor *message = limits->base.descriptor;
	for (const ProtobufCFieldDescriptor *field = message->fields;
	     field < message->fields + message->n_fields; field++) {
		const struct kineto_key *key = keys;
		while (key < keys + count &&
		       (key->meaning != MEANS_DEVICE_LIMIT || key->detail != (int)field->offset))
			key++;
		const char *base = (const char *)limits;
		if (key < keys + count &&
		    *(const protobuf_c_boolean *)(base + field->quantifier_offset))
			text_append_format(out, ",\"%s\":%" PRIu32, key->json_name.text,
					   *(const uint32_t *)(base + field->offset));
	}
}

static int note_device(struct tracks *tracks, const Kprof__Device *device)
{
	struct buffer *scratch = &tracks->scratch;
	buffer_clear(scratch);
	put_text(scratch, "name", device->name);
	if (device->limits)
		format_limits(scratch, device->limits);
	const char *members = text_finish(scratch);

	struct track_device *noted;
	HASH_FIND(hh, tracks->devices, &device->index, sizeof(device->index), noted);
	if (noted) {
		noted->ambiguous |= strcmp(noted->members, members) != 0;
		return 0;
	}
	if (scratch->failed || !(noted = calloc(1, sizeof(*noted) + scratch->length + 1)))
		return -ENOMEM;
	noted->index = device->index;
	memcpy(noted->members, members, scratch->length);
	HASH_ADD(hh, tracks->devices, index, sizeof(noted->index), noted);
	if (HASH_ADDED(noted))
		return 0;
	free(noted);
	return -ENOMEM;
}

static int begin_gpu(struct tracks *tracks, struct track *gpu, const Kprof__Source *source,
		     const Kprof__Device *device, struct buffer *events)
{
	bool numbered = device && device->has_index;
	gpu->ids[gpu->rows++] = claim_pid(tracks, numbered ? device->index : VALUE_UNKNOWN);
	int rc = numbered ? note_device(tracks, device) : 0;
	if (rc < 0)
		return rc;

	struct buffer *name = &tracks->scratch;
	buffer_clear(name);
	if (numbered)
		text_append_format(name, "GPU %" PRIu32, device->index);
	else
		text_append(name, device && device->uuid ? device->uuid : "Kernels");
	if (device && device->name)
		text_append_format(name, " (%s)", device->name);
	text_append(name, " of ");
	format_source(name, source);
	return name_track(tracks, "process", (struct track_place){gpu->ids[0], 0}, events);
}

static int begin_row(struct tracks *tracks, struct track *stream, struct buffer *events)
{
	uint64_t number = stream->key.number;
	size_t row = stream->rows++;
	bool usable = row == 0 && number > 0 && number < FIRST_SYNTHETIC_ID;
	stream->ids[row] = usable ? (uint32_t)number : FIRST_SYNTHETIC_ID + tracks->synthetic_ids++;

	struct buffer *name = &tracks->scratch;
	buffer_clear(name);
	if (number == VALUE_UNKNOWN)
		text_append(name, "no stream");
	else
		text_append_format(name, "stream %" PRIu64, number);
	text_append(name, row ? ", overlapping" : "");
	return name_track(tracks, "thread", (struct track_place){stream->key.pid, stream->ids[row]},
			  events);
}

int tracks_place(struct tracks *tracks, uint32_t process, const Kprof__Source *source,
		 const Kprof__Device *device, const Kprof__Record *record, struct buffer *events,
		 struct track_place *place)
{
	uint64_t ordinal = device ? device->ordinal : VALUE_UNKNOWN;
	struct track *gpu = find_track(tracks, (struct track_key){TRACK_GPU, process, ordinal});
	if (!gpu)
		return -ENOMEM;
	int rc = gpu->rows ? 0 : begin_gpu(tracks, gpu, source, device, events);
	if (rc < 0)
		return rc;

	uint64_t number = record->has_stream ? record->stream : VALUE_UNKNOWN;
	struct track *stream =
		find_track(tracks, (struct track_key){TRACK_STREAM, gpu->ids[0], number});
	if (!stream)
		return -ENOMEM;
	size_t row = 0;
	while (row < STREAM_ROWS - 1 && stream->ends_ns[row] > record->start_ns)
		row++;
	rc = row < stream->rows ? 0 : begin_row(tracks, stream, events);
	stream->ends_ns[row] = record->start_ns + record->duration_ns;
	*place = (struct track_place){gpu->ids[0], stream->ids[row]};
	return rc;
}

/* PyTorch's own keys can hold a rank and a host only if all processes agree. */
static void describe_file(const struct track_process *first, struct buffer *out)
{
	uint64_t rank = first->rank;
	const char *host = first->host;
	for (const struct track_process *other = first; other; other = other->hh.next) {
		rank = other->rank == rank ? rank : VALUE_UNKNOWN;
		host = host && other->host && strcmp(other->host, host) == 0 ? host : NULL;
	}
	/* HolisticTraceAnalysis looks for exactly this spelling. */
	if (rank != VALUE_UNKNOWN)
		text_append_format(out, ",\n\"distributedInfo\": {\"rank\": %" PRIu64 "}", rank);
	put_text(out, "host_name", host);
}

void tracks_describe(const struct tracks *tracks, struct buffer *out)
{
	if (tracks->processes)
		describe_file(tracks->processes, out);

	const char *separator = "";
	text_append(out, ",\n\"deviceProperties\": [");
	for (const struct track_device *device = tracks->devices; device;
	     device = device->hh.next) {
		if (device->ambiguous)
			continue;
		text_append_format(out, "%s\n{\"id\":%" PRIu32 "%s}", separator, device->index,
				   device->members);
		separator = ",";
	}
	text_append(out, "],\n\"" KINETO_PROCESSES "\": [");
	for (const struct track_process *process = tracks->processes; process;
	     process = process->hh.next)
		text_append_format(out, "\n{\"id\":%" PRIu32 "%s}%s", process->id, process->members,
				   process->hh.next ? "," : "");
	text_append(out, "]");
}

static void free_process(struct track_process *process)
{
	free(process->host);
	free(process);
}

void tracks_release(struct tracks *tracks)
{
	HASH_RELEASE(tracks->processes, free_process);
	HASH_RELEASE(tracks->tracks, free);
	HASH_RELEASE(tracks->devices, free);
	buffer_release(&tracks->scratch);
}
