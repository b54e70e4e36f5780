/*
 * Sends the rows of a spool to the daemon, one process after the other.
 *
 * The daemon recognises a source by its ids (source_ids.h), and its welcome says whether it has all
 * of the source, a part or nothing. The same records always give the same batches, so an
 * interrupted import can resume.
 */
#include "tools/kprofctl/import/upload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "client-lib/sender/sender.h"
#include "proto/model/collectives.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/limits.h"
#include "tools/kprofctl/import/overlong.h"
#include "tools/kprofctl/import/signature_cache.h"
#include "tools/kprofctl/import/source_ids.h"

#define QUEUED_BYTES (2U << 20)
/*
 * An interrupted import resumes by the number of its batch, also after an upgrade, so where batches
 * end must never change. They are small since both ends hold whole ones as columns. The daemon
 * joins those between two flushes into a block.
 */
#define BATCH_RECORDS 2048U
#define FLUSH_RECORDS (6 * BATCH_RECORDS)
/* The upload waits this long for the daemon, which is enough for a restart. */
#define DAEMON_WAIT_MS 60000U

struct upload {
	const struct upload_options *options;
	struct spool *spool;
	struct signature_cache *signatures;
	struct failure *failure;

	uint64_t rows;
	struct source_ids ids;

	/* These describe the current process. `sender` is NULL between processes. */
	struct sender *sender;
	struct uploaded_source source;
	bool device_sent[LIMIT_DEVICES];
	size_t unflushed_records;
	struct overlong overlong;
	bool notes_sent;
};

static int check_sender(struct upload *upload, int rc)
{
	if (rc >= 0 || rc == -ENOMEM)
		return rc;

	return failure_set(
		upload->failure, rc,
		"the daemon has not stored it (%s); importing it again goes on from here",
		sender_error(upload->sender) ?: strerror(-rc));
}

static int describe_process(struct upload *upload, uint32_t id)
{
	const struct spool_facts *facts = spool_facts(upload->spool);
	struct spool_process *process;
	int rc = spool_process(upload->spool, id, &process);
	if (rc < 0)
		return rc;
	if (process->rank == VALUE_UNKNOWN && facts->has_rank && !facts->is_merged)
		process->rank = facts->rank;
	if (!*process->host)
		memcpy(process->host, facts->host, sizeof(process->host));
	upload->source = (struct uploaded_source){.process = *process, .from_ns = VALUE_UNKNOWN};
	/* Nothing tells which process an unreadable event is of, so the first one counts it. */
	if (upload->rows == 0)
		upload->source.losses[KPROF__LOSS_CAUSE__LOSS_INVALID] = facts->unreadable_events;
	upload->overlong = (struct overlong){0};
	return 0;
}

static int new_sender(struct upload *upload)
{
	struct spool_process *process = &upload->source.process;
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	source_ids_set(&upload->ids, upload->spool, process, upload->options->rank, &hello);
	if (upload->options->rank != VALUE_UNKNOWN)
		process->rank = upload->options->rank;
	hello.job = (char *)upload->options->job;
	hello.has_job_is_named = hello.job_is_named = upload->options->job_is_named;
	hello.program = (char *)upload->options->program;
	hello.has_imported = hello.imported = true;
	hello.has_rank = process->rank != VALUE_UNKNOWN;
	hello.rank = (uint32_t)process->rank;
	hello.host = *process->host ? process->host : NULL;
	hello.has_pid = process->pid != VALUE_UNKNOWN;
	hello.pid = (uint32_t)process->pid;
	uint64_t world_size = spool_facts(upload->spool)->world_size;
	char size_text[24];
	snprintf(size_text, sizeof(size_text), "%" PRIu64, world_size);
	Kprof__Label size_label = KPROF__LABEL__INIT;
	size_label.key = "WORLD_SIZE";
	size_label.value = size_text;
	hello.labels = (Kprof__Label *[]){&size_label};
	hello.n_labels = world_size > 1 && world_size != VALUE_UNKNOWN;
	const struct sender_options options = {.dir = upload->options->dir,
					       .max_queued_bytes = QUEUED_BYTES,
					       .blocking = true,
					       .patience_ms = DAEMON_WAIT_MS};
	return sender_new(&options, &hello, &upload->sender);
}

static int begin_source(struct upload *upload, uint32_t process)
{
	struct sender_welcome welcome = {0};
	int rc = describe_process(upload, process);
	if (rc == 0)
		rc = new_sender(upload);
	if (rc == 0)
		rc = check_sender(upload, sender_wait_welcome(upload->sender, &welcome));
	if (rc < 0)
		return rc;

	struct uploaded_source *source = &upload->source;
	const struct spool_facts *facts = spool_facts(upload->spool);
	if (facts->differs_from_first_release && !facts->as_first_release && !welcome.by_content)
		return failure_set(
			upload->failure, UPLOAD_NEEDS_FIRST_RELEASE,
			"kprof 0.1.0, which reads it differently, has imported it or runs "
			"the daemon; import it from a file instead of a pipe");
	source->by_file_id = !welcome.by_content;
	if (welcome.stored_batch && welcome.by_content)
		source->process.rank = welcome.rank;
	if (welcome.stored_batch)
		source->result = welcome.finished ? UPLOAD_REPEAT : UPLOAD_RESUMED;
	snprintf(source->job, sizeof(source->job), "%s", welcome.job ?: upload->options->job);
	memset(upload->device_sent, 0, sizeof(upload->device_sent));
	upload->unflushed_records = 0;
	upload->notes_sent = false;
	return 0;
}

/* A state is what the daemon keeps with a source, and tells in the coverage of every answer. */
static int send_gap(struct upload *upload, uint64_t from_ns, uint64_t to_ns, const char *reason)
{
	int rc = sender_add_state(upload->sender, KPROF__TRACING_STATE__STATE_PARTIAL, from_ns,
				  reason);
	return rc < 0 ? rc
		      : sender_add_state(upload->sender, KPROF__TRACING_STATE__STATE_TRACING,
					 MIN(to_ns + 1, LIMIT_TIME_NS), NULL);
}

static int send_opaque_graphs(struct upload *upload)
{
	const struct uploaded_source *source = &upload->source;
	uint64_t launches = source->process.opaque_graph_launches;
	if (!launches)
		return 0;
	char reason[LIMIT_TEXT_BYTES];
	snprintf(reason, sizeof(reason), UPLOAD_OPAQUE_GRAPHS, launches, launches == 1 ? "" : "es");
	uint64_t origin_ns = spool_facts(upload->spool)->origin_ns;
	uint64_t to_ns = MAX(source->to_ns, origin_ns + source->process.opaque_graphs_end_ns);
	return send_gap(upload, MIN(source->from_ns, origin_ns), to_ns, reason);
}

static int send_unknown_events(struct upload *upload, const struct passed_over *unknown)
{
	struct buffer reason = {0};
	text_append(&reason, "the import passed over what may be GPU work: ");
	passed_over_describe(unknown, &reason);
	const char *text = text_finish(&reason);
	int rc = reason.failed
			 ? -ENOMEM
			 : send_gap(upload, upload->source.from_ns, upload->source.to_ns, text);
	buffer_release(&reason);
	return rc;
}

static int send_caveats(struct upload *upload)
{
	const struct uploaded_source *source = &upload->source;
	const struct spool_facts *facts = spool_facts(upload->spool);
	int rc = send_opaque_graphs(upload);
	if (source->from_ns == VALUE_UNKNOWN)
		return rc;
	if (rc == 0 && *source->overlong)
		rc = send_gap(upload, upload->overlong.from_ns, upload->overlong.to_ns,
			      source->overlong);
	if (rc == 0 && facts->unknown_on_gpu)
		rc = send_unknown_events(upload, &facts->unknown);
	if (rc == 0 && facts->has_mixed_pids)
		rc = send_gap(upload, source->from_ns, source->to_ns, UPLOAD_MIXED_PIDS);
	if (rc == 0 && *facts->declared_loss) {
		char reason[LIMIT_TEXT_BYTES];
		snprintf(reason, sizeof(reason), UPLOAD_DECLARED_LOSS, facts->declared_loss);
		rc = send_gap(upload, source->from_ns, source->to_ns, reason);
	}
	return rc;
}

static void describe_overlong(const struct overlong *overlong, struct uploaded_source *source)
{
	bool one = overlong->kernels == 1;
	if (overlong->kernels)
		snprintf(source->overlong, sizeof(source->overlong),
			 "%" PRIu64 " %s %" PRIu64 " later kernels of the same stream, which is "
			 "impossible, so %s and the busy time are too high",
			 overlong->kernels, one ? "kernel spans" : "kernels span",
			 overlong->spanned, one ? "its duration" : "their durations");
}

/* Adds the losses and gaps, which go with the last traced records. */
static int send_notes(struct upload *upload)
{
	upload->notes_sent = true;
	describe_overlong(&upload->overlong, &upload->source);
	/* A record with no time of its own is counted where its source begins. */
	const struct uploaded_source *source = &upload->source;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		sender_add_loss(upload->sender, cause, source->losses[cause], source->from_ns);
	return send_caveats(upload);
}

static int finish_sending(struct upload *upload)
{
	int rc = upload->notes_sent ? 0 : send_notes(upload);
	if (rc == 0)
		rc = sender_seal(upload->sender, SEAL_GOODBYE);
	return check_sender(upload, rc < 0 ? rc : sender_wait_stored(upload->sender));
}

static int end_source(struct upload *upload)
{
	if (!upload->sender)
		return 0;
	describe_overlong(&upload->overlong, &upload->source);
	int rc = upload->source.result == UPLOAD_REPEAT ? 0 : finish_sending(upload);
	sender_free(upload->sender);
	upload->sender = NULL;
	if (rc == 0)
		upload->options->stored(upload->options->context, &upload->source);
	return rc;
}

/* A file lists every device of its node. A source gets only those that it used. */
static int send_device(struct upload *upload, uint64_t ordinal)
{
	if (ordinal >= LIMIT_DEVICES || upload->device_sent[ordinal])
		return 0;
	upload->device_sent[ordinal] = true;
	struct spool_device *known =
		spool_find_device(upload->spool, upload->source.process.id, (uint32_t)ordinal);
	Kprof__Device device = KPROF__DEVICE__INIT;
	device.ordinal = device.index = (uint32_t)ordinal;
	device.has_index = true;
	device.name = known && *known->name ? known->name : NULL;
	device.uuid = known && *known->uuid ? known->uuid : NULL;
	device.limits = known ? &known->limits : NULL;
	return sender_add_device(upload->sender, &device);
}

/*
 * Ends a full batch, and now and then asks for a commit. Without that the daemon commits once a
 * second, and the short queue would be full most of the time.
 */
static int seal_if_due(struct upload *upload)
{
	if (upload->unflushed_records < FLUSH_RECORDS)
		return upload->unflushed_records && upload->unflushed_records % BATCH_RECORDS == 0
			       ? sender_seal(upload->sender, SEAL_PLAIN)
			       : 0;
	upload->unflushed_records = 0;
	return sender_seal(upload->sender, SEAL_FLUSH);
}

static int add_collective(struct sender *sender, struct cached_signature *signature,
			  struct spool_row row)
{
	uint32_t size = SPOOL_COLLECTIVE_RANKS(signature->shape);
	const struct kprof_metric ranks = {COLLECTIVE_RANKS, size};
	/* It had its kernel's id only to get that kernel's process. */
	row.values[COLUMN_CORRELATION] = VALUE_UNKNOWN;
	return sender_add_measured(sender, &signature->name, &shape_none, row.values, &ranks,
				   size != SHAPE_UNKNOWN);
}

static int send_record(struct upload *upload, const struct spool_row *row)
{
	struct cached_signature *signature;
	int rc = signature_cache_find(upload->signatures, row->values[COLUMN_SHAPE], &signature);
	if (rc < 0)
		return rc;
	rc = seal_if_due(upload);
	if (rc == 0)
		rc = send_device(upload, row->values[COLUMN_DEVICE]);
	if (rc == 0 && row->kind == KPROF__KIND__KIND_COLLECTIVE)
		rc = add_collective(upload->sender, signature, *row);
	else if (rc == 0)
		rc = sender_add(upload->sender, &signature->name, &signature->shape, row->values);
	upload->unflushed_records++;
	return check_sender(upload, rc);
}

static void count_row(struct uploaded_source *source, const struct spool_row *row)
{
	if (row->lost) {
		source->losses[row->cause]++;
		return;
	}
	uint64_t start_ns = row->values[COLUMN_START];
	source->records[row->kind]++;
	source->from_ns = MIN(source->from_ns, start_ns);
	source->to_ns = MAX(source->to_ns, start_ns + row->values[COLUMN_DURATION]);
}

/*
 * A process's synchronising calls and collectives come after its other rows. Release 0.1.0 sent
 * none, so they begin a new batch after all of those that it would have sent.
 */
static int take_explaining(struct upload *upload, const struct spool_row *row)
{
	if (!upload->sender || row->process != upload->source.process.id || row->lost ||
	    upload->source.result == UPLOAD_REPEAT)
		return 0;
	int rc = 0;
	if (!upload->notes_sent) {
		rc = send_notes(upload);
		if (rc == 0)
			rc = sender_seal(upload->sender, SEAL_PLAIN);
		upload->unflushed_records = 0;
	}
	return rc < 0 ? check_sender(upload, rc) : send_record(upload, row);
}

static int take_row(void *context, const struct spool_row *row)
{
	struct upload *upload = context;
	if (!kind_is_in(row->kind, KINDS_TRACED))
		return take_explaining(upload, row);
	int rc = row->process == upload->source.process.id ? 0 : end_source(upload);
	if (rc == 0 && !upload->sender)
		rc = begin_source(upload, row->process);
	if (rc < 0)
		return rc;

	if (upload->rows++ % LIMIT_BATCH_RECORDS == 0)
		upload->options->advanced(upload->options->context, upload->rows);
	count_row(&upload->source, row);
	overlong_add(&upload->overlong, row);
	return row->lost || upload->source.result == UPLOAD_REPEAT ? 0 : send_record(upload, row);
}

int upload_spool(struct spool *spool, const struct upload_options *options, struct failure *failure)
{
	struct upload upload = {
		.options = options,
		.spool = spool,
		.signatures = signature_cache_new(spool),
		.failure = failure,
	};
	int rc = upload.signatures ? spool_play(spool, (struct row_sink){take_row, &upload})
				   : -ENOMEM;
	if (rc == 0)
		rc = end_source(&upload);
	sender_free(upload.sender);
	signature_cache_free(upload.signatures);
	/* An error of the sender is in `failure` already, and stays. Any other is the spool's. */
	return rc < 0 ? spool_explain(rc, failure) : rc;
}
