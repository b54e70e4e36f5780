/*
 * Implements `kprofctl import`, which walks the files and folders that it is given. A file goes
 * through three stages, so that nothing of an invalid file is stored:
 *
 *     import/formats/  ->  import/spool/  ->  import/upload.c
 *     parses it            sorts on disk      sends it to the daemon
 */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/client/session.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/import/formats/rank_tag.h"
#include "tools/kprofctl/import/formats/trace_file.h"
#include "tools/kprofctl/import/io/bounded_text.h"
#include "tools/kprofctl/import/job_name.h"
#include "tools/kprofctl/import/progress.h"
#include "tools/kprofctl/import/summary.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* A folder of logs must not crowd out the warnings about its traces. */
#define SKIPS_NAMED 5
/* A pipe is copied up to this size, since a few files have to be read twice. */
#define PIPE_COPY_MAX_BYTES (256 << 20)

enum {
	FLAG_JOB,
	FLAG_RANK
};

static const struct flag flags[] = {
	[FLAG_JOB] = {"job", "JOB",
		      "store it under this job (default: the file's or folder's name)"},
	[FLAG_RANK] = {"rank", "N",
		       "store it as this rank (default: as the file or its name says)"},
};

/* A file that got its rank from its name. */
struct named_rank {
	uint8_t digest[INPUT_DIGEST_BYTES];
	uint64_t rank;
};

struct import {
	const struct invocation *invocation;
	struct summary summary;
	struct progress progress;
	/* Opened for the first valid file, so that a bad one does not even create a database. */
	struct session session;
	bool connected;
	/* Nothing more can be stored, so the remaining files are not tried. */
	bool stopped;
	int status;
	uint64_t valid_files;
	uint64_t failed_files;
	uint64_t skipped_files;
	uint64_t flag_rank; /* or VALUE_UNKNOWN */
	/* This has the first of each set of files with equal bytes. */
	struct named_rank *named_ranks;
	size_t named_rank_count;
	size_t named_rank_capacity;

	/* The fields from here on describe the current file. */
	char job[LIMIT_TEXT_BYTES + 1];
	const char *path;
	/* The file can be read again from this descriptor and offset, unless that is -1. */
	int again_fd;
	off_t offset;
	uint64_t rank; /* from outside the file, or VALUE_UNKNOWN */
	struct spool *spool;
	struct failure failure;
	uint64_t gpu_records;
	uint64_t sources;
};

static void fail(struct import *import, const char *path, const char *cause)
{
	progress_clear(&import->progress);
	import->status = report_failure("%s: %s", path, cause);
	import->failed_files++;
}

static void show_progress(void *context, uint64_t done)
{
	struct import *import = context;
	progress_show(&import->progress, done);
}

static void note_given_rank(struct import *import, const struct uploaded_source *source)
{
	bool from_name = import->flag_rank == VALUE_UNKNOWN;
	if (source->result == UPLOAD_NEW)
		import->summary.ranks_from_names += from_name;
	else if (source->process.rank != import->rank || source->by_file_id)
		summary_warn(&import->summary, "rank_kept",
			     "%s was imported before, and keeps the rank that it got then, if any. "
			     "To change that, run kprofctl clear on its job first.",
			     import->path);
}

static void note_source(void *context, const struct uploaded_source *source)
{
	struct import *import = context;
	progress_clear(&import->progress);
	const struct spool_facts *facts = spool_facts(import->spool);
	summary_add(&import->summary, import->path, source,
		    import->sources ? 0 : facts->unused.total + facts->unknown.total);
	if (*source->overlong)
		summary_warn(&import->summary, "impossible_times", "In %s %s.", import->path,
			     source->overlong);
	if (!import->sources && import->rank != VALUE_UNKNOWN)
		note_given_rank(import, source);
	for (int kind = 0; kind < KIND_COUNT; kind++)
		import->gpu_records += kind_family(kind) == FAMILY_GPU ? source->records[kind] : 0;
	if (import->sources++ && source->process.id == PROCESS_UNKNOWN)
		summary_warn(&import->summary, "no_pid",
			     "%s does not say of every event which process it belongs to, so those "
			     "are a source with no pid.",
			     import->path);
	if (import->sources == 1 && strcmp(source->job, import->job) != 0)
		summary_warn(&import->summary, "already_imported",
			     "%s was imported before under the job '%s', and stays there.",
			     import->path, source->job);
}

static bool connect_once(struct import *import)
{
	if (import->connected)
		return true;
	int status = session_open(import->invocation, SESSION_INGEST, &import->session);
	import->connected = status == STATUS_OK;
	if (!import->connected)
		import->status = status;
	return import->connected;
}

static int send_spool(struct import *import)
{
	char program[LIMIT_TEXT_BYTES + 1];
	if (job_name_of_file(import->path, program) < 0)
		return spool_explain(-ENOMEM, &import->failure);
	const struct upload_options options = {
		.dir = import->session.dir,
		.job = import->job,
		.job_is_named = invocation_flag(import->invocation, FLAG_JOB) != NULL,
		.program = program,
		.rank = import->rank,
		.advanced = show_progress,
		.stored = note_source,
		.context = import};
	import->gpu_records = import->sources = 0;
	progress_begin(&import->progress, "storing", import->path,
		       spool_record_count(import->spool));
	return upload_spool(import->spool, &options, &import->failure);
}

/* Files of one command that are named as different ranks all count, even if their bytes are equal.
 */
static int separate_equal_ranks(struct import *import)
{
	uint8_t *digest = spool_facts(import->spool)->digest;
	for (size_t i = 0; i < import->named_rank_count; i++) {
		const struct named_rank *earlier = &import->named_ranks[i];
		if (memcmp(earlier->digest, digest, INPUT_DIGEST_BYTES) != 0)
			continue;
		for (size_t at = 0; earlier->rank != import->rank && at < sizeof(uint32_t); at++)
			digest[at] ^= (uint8_t)((import->rank + 1) >> 8 * at);
		return 0;
	}
	int rc = ARRAY_RESERVE(import->named_ranks, import->named_rank_capacity,
			       import->named_rank_count + 1);
	if (rc < 0)
		return spool_explain(rc, &import->failure);
	struct named_rank *first = &import->named_ranks[import->named_rank_count++];
	memcpy(first->digest, digest, INPUT_DIGEST_BYTES);
	first->rank = import->rank;
	return 0;
}

/* Sets import->rank. Returns a negative errno if --rank cannot apply to the file. */
static int choose_rank(struct import *import)
{
	const struct spool_facts *facts = spool_facts(import->spool);
	size_t count;
	struct spool_process *const *processes = spool_processes(import->spool, &count);
	uint64_t stated = facts->has_rank ? facts->rank : VALUE_UNKNOWN;
	size_t on_gpu = 0;
	bool several_ranks = false;
	for (size_t i = 0; i < count; i++) {
		on_gpu += processes[i]->has_gpu_records && processes[i]->id != PROCESS_UNKNOWN;
		if (processes[i]->rank == VALUE_UNKNOWN)
			continue;
		several_ranks |= stated != VALUE_UNKNOWN && stated != processes[i]->rank;
		stated = processes[i]->rank;
	}
	bool several = on_gpu > 1 || several_ranks;
	import->rank = import->flag_rank;
	if (import->rank == VALUE_UNKNOWN) {
		if (stated == VALUE_UNKNOWN && !several && !facts->is_export)
			import->rank = rank_tag_of_path(import->path);
		return import->rank == VALUE_UNKNOWN ? 0 : separate_equal_ranks(import);
	}
	if (several)
		return failure_set(
			&import->failure, -EINVAL,
			"--rank names one process, but the file has GPU work of several");
	if (stated != VALUE_UNKNOWN && stated != import->rank)
		summary_warn(&import->summary, "rank_overridden",
			     "%s says that it is rank %" PRIu64 ", which --rank overrides.",
			     import->path, stated);
	return 0;
}

/* What release 0.1.0 began to store can only be completed with the same records. */
static int send_as_first_release(struct import *import)
{
	if (import->again_fd < 0 || lseek(import->again_fd, import->offset, SEEK_SET) < 0)
		return import->failure.code;
	spool_free(import->spool);
	import->spool = NULL;
	int rc = trace_file_read_as_first_release(import->again_fd, &import->spool,
						  &import->failure);
	if (rc < 0)
		return rc;
	summary_warn(
		&import->summary, "first_release_reading",
		"%s is stored as kprof 0.1.0 read it, which misses ranks, ranges or names. To read "
		"it anew, run kprofctl clear on its job, and import it into a current daemon.",
		import->path);
	return send_spool(import);
}

static void warn_of_what_is_missing(struct import *import)
{
	const struct spool_facts *facts = spool_facts(import->spool);
	struct summary *summary = &import->summary;
	uint64_t graphs = spool_opaque_graph_launches(import->spool);
	if (graphs)
		summary_warn(summary, "opaque_graphs", "In %s " UPLOAD_OPAQUE_GRAPHS ".",
			     import->path, graphs, graphs == 1 ? "" : "es");
	else if (!import->gpu_records)
		summary_warn(summary, "no_gpu_records", "%s has no GPU work: %s.", import->path,
			     spool_gpu_advice(import->spool));
	if (facts->has_mixed_pids)
		summary_warn(summary, "mixed_pids", "In %s " UPLOAD_MIXED_PIDS ".", import->path);
	if (*facts->declared_loss)
		summary_warn(summary, "declared_loss", "In %s " UPLOAD_DECLARED_LOSS ".",
			     import->path, facts->declared_loss);
	if (facts->unreadable_events)
		summary_warn(summary, "unreadable_events",
			     "Skipped %s of %s for invalid JSON, the first at %s.",
			     units_counted(facts->unreadable_events, "event").text, import->path,
			     facts->first_unreadable);
	if (facts->unknown.total) {
		struct buffer events = {0};
		passed_over_describe(&facts->unknown, &events);
		summary_warn(summary, "unknown_events",
			     "Passed over what kprof does not know in %s: %s.", import->path,
			     text_finish(&events));
		buffer_release(&events);
	}
}

static void store(struct import *import)
{
	if (choose_rank(import) < 0) {
		fail(import, import->path, import->failure.message);
		return;
	}
	import->stopped = true;
	if (!connect_once(import))
		return;
	int rc = send_spool(import);
	if (rc == UPLOAD_NEEDS_FIRST_RELEASE)
		rc = send_as_first_release(import);
	if (rc < 0) {
		fail(import, import->path, import->failure.message);
		return;
	}
	import->stopped = false;
	import->valid_files++;
	warn_of_what_is_missing(import);
}

/* Appends the first `length` bytes of the path and then `ending`, quoted as one shell word. */
static void format_shell_word(struct buffer *out, const char *path, size_t length,
			      const char *ending)
{
	struct buffer word = {0};
	text_append_format(&word, "%.*s%s", (int)length, path, ending);
	text_append(out, " ");
	escape_shell(out, text_finish(&word));
	buffer_release(&word);
}

static void advise_nsys_export(struct import *import)
{
	const char *path = strcmp(import->path, "-") == 0 ? "report.nsys-rep" : import->path;
	const char *dot = strrchr(path, '.');
	size_t stem = dot && !strchr(dot, '/') && strcmp(dot, ".sqlite") != 0 ? (size_t)(dot - path)
									      : strlen(path);
	struct buffer advice = {0};
	text_append(&advice, "; import the result of: nsys export --type sqlite -o");
	format_shell_word(&advice, path, stem, ".sqlite");
	format_shell_word(&advice, path, strlen(path), "");
	const struct failure cause = import->failure;
	import->failure = (struct failure){0};
	failure_set(&import->failure, cause.code, "%s%s", cause.message, text_finish(&advice));
	buffer_release(&advice);
}

static void close_again_fd(struct import *import)
{
	if (import->again_fd >= 0)
		close(import->again_fd);
	import->again_fd = -1;
}

/* Hardly any import needs the copy, so one that cannot be made is no error. */
static void copy_pipe(void *context, const uint8_t *bytes, size_t length)
{
	struct import *import = context;
	if (import->again_fd >= 0 && (lseek(import->again_fd, 0, SEEK_CUR) > PIPE_COPY_MAX_BYTES ||
				      write(import->again_fd, bytes, length) != (ssize_t)length))
		close_again_fd(import);
}

static int read_file(struct import *import, int fd)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return failure_set(&import->failure, -errno, "cannot open it: %m");
	if (isatty(fd))
		return failure_set(&import->failure, -EINVAL, "a terminal is not a trace");
	import->offset = lseek(fd, 0, SEEK_CUR);
	bool is_pipe = import->offset < 0;
	if (is_pipe) {
		import->offset = 0;
		import->again_fd = open(scratch_dir(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	} else {
		import->again_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	}
	progress_begin(&import->progress, "reading", import->path,
		       S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0);
	const struct input_watcher watcher = {show_progress, import, is_pipe ? copy_pipe : NULL};
	int rc = trace_file_read(fd, &watcher, &import->spool, &import->failure);
	/* Its first bytes are not documented, so its name counts too. */
	const char *ending = strrchr(import->path, '.') ?: "";
	bool named_as_report = strcmp(ending, ".nsys-rep") == 0 || strcmp(ending, ".qdrep") == 0;
	if (rc == TRACE_FILE_NOT_EXPORTED || (rc == INPUT_NOT_A_TRACE && named_as_report))
		advise_nsys_export(import);
	return rc;
}

/* Returns false, and reports nothing, if the file is no trace: import->failure says why. */
static bool import_file(struct import *import, const char *path)
{
	bool is_stdin = strcmp(path, "-") == 0;
	int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	import->path = path;
	import->again_fd = -1;
	import->failure = (struct failure){0};
	int rc = read_file(import, fd);
	bool is_trace = rc != INPUT_NOT_A_TRACE && rc != TRACE_FILE_NOT_EXPORTED;
	progress_clear(&import->progress);

	if (rc == 0)
		store(import);
	else if (is_trace)
		fail(import, path, import->failure.message);
	if (fd >= 0 && !is_stdin)
		close(fd);
	close_again_fd(import);
	spool_free(import->spool);
	import->spool = NULL;
	return is_trace;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

/* Returns whether the entry is a trace, valid or not. It follows links to files only. */
static bool import_entry(struct import *import, const FTSENT *entry)
{
	struct stat status;
	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
		fail(import, entry->fts_path, strerror(entry->fts_errno));
		return true;
	}
	if (stat(entry->fts_path, &status) < 0 || !S_ISREG(status.st_mode))
		import->failure = (struct failure){INPUT_NOT_A_TRACE, "not a regular file"};
	else if (import_file(import, entry->fts_path))
		return true;
	if (++import->skipped_files <= SKIPS_NAMED)
		summary_warn(&import->summary, "files_skipped", "Skipped %s: %s.", entry->fts_path,
			     import->failure.message);
	return false;
}

static void import_folder(struct import *import, char *path)
{
	FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     compare_names);
	if (!walk) {
		fail(import, path, strerror(errno));
		return;
	}
	bool found = false;
	char cause[sizeof(import->failure.message) + PATH_MAX] = "the folder holds no trace";
	size_t bare = strlen(cause);
	for (FTSENT *entry; !import->stopped && (entry = fts_read(walk));) {
		if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.')
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
			continue;
		else if (import_entry(import, entry))
			found = true;
		else
			snprintf(cause + bare, sizeof(cause) - bare, "; for example, %s is %s",
				 entry->fts_name, import->failure.message);
	}
	fts_close(walk);
	if (!found)
		fail(import, path, cause);
}

static void import_operand(struct import *import, char *path, const char *job)
{
	struct stat status;
	bool is_folder =
		strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
	int rc = job ? bounded_text_set(import->job, job, strlen(job))
		     : job_name_default(path, is_folder, import->job);
	if (rc < 0)
		fail(import, path, strerror(-rc));
	else if (is_folder)
		import_folder(import, path);
	else if (!import_file(import, path))
		fail(import, path, import->failure.message);
}

static int finish(struct import *import)
{
	if (!import->valid_files && !import->summary.output.rows)
		return import->status;
	if (import->skipped_files > SKIPS_NAMED)
		summary_warn(&import->summary, "files_skipped", "Skipped %s with no trace inside.",
			     units_counted(import->skipped_files - SKIPS_NAMED, "more file").text);
	if (import->stopped)
		summary_warn(&import->summary, "import_stopped",
			     "The import stopped before its end.");
	else if (import->failed_files)
		summary_warn(&import->summary, "files_failed", "%s could not be imported.",
			     units_counted(import->failed_files, "file").text);
	int status = summary_finish(&import->summary);
	return import->status != STATUS_OK ? import->status : status;
}

static int run(const struct invocation *invocation)
{
	const char *job = invocation_flag(invocation, FLAG_JOB);
	if (job && (!*job || strlen(job) > LIMIT_TEXT_BYTES))
		return report_usage("--job takes a name of 1 to %u bytes", LIMIT_TEXT_BYTES);

	struct import import = {.invocation = invocation, .flag_rank = VALUE_UNKNOWN};
	const char *rank = invocation_flag(invocation, FLAG_RANK);
	if (rank && text_parse_unsigned(rank, INT32_MAX, &import.flag_rank) < 0)
		return report_usage("--rank takes one number from 0 to %d", INT32_MAX);
	summary_start(&import.summary, invocation->format);
	for (char **operand = invocation->operands; *operand && !import.stopped; operand++)
		import_operand(&import, *operand, job);
	int status = finish(&import);
	summary_release(&import.summary);
	free(import.named_ranks);
	return import.connected ? session_close(&import.session, status) : status;
}

const struct command import_command = {
	.name = "import",
	.summary = "store PyTorch and Nsight Systems traces as jobs",
	.description =
		"Each FILE is a trace of torch.profiler or an SQLite export of Nsight Systems,\n"
		"plain, .gz or .zst; a folder with such files in or under it; or - for standard\n"
		"input. Nothing of a truncated file is stored. A file is counted once, however\n"
		"often it is imported. So are a rank's events in several files, unless --job\n"
		"names another job for them.\n",
	.examples = "  kprofctl import trace.json.gz\n"
		    "  kprofctl import --job baseline logs/run3/\n"
		    "  kprofctl import report.sqlite\n"
		    "  kprofctl import --job baseline --rank 3 trace.json.gz\n"
		    "  zstd -dc trace.json.zst | kprofctl import --job baseline -\n",
	.operands = "FILE...",
	.takes_format = true,
	.filters = FILTERS_NONE,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
