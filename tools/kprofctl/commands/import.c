/*
 * Implements `kprofctl import`, which walks the files and folders that it is given. A file goes
 * through three stages, so that nothing of an invalid file is stored:
 *
 *     import/formats/  ->  import/spool/  ->  import/upload.c
 *     parses it            sorts on disk      sends it to the daemon
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/client/session.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/import/formats/trace_file.h"
#include "tools/kprofctl/import/io/bounded_text.h"
#include "tools/kprofctl/import/job_name.h"
#include "tools/kprofctl/import/progress.h"
#include "tools/kprofctl/import/summary.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* A folder of logs must not crowd out the warnings about its traces. */
#define SKIPS_NAMED 5

enum {
	FLAG_JOB
};

static const struct flag flags[] = {
	[FLAG_JOB] = {"job", "JOB",
		      "store it under this job (default: the file's or folder's name)"},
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

	/* The fields from here on describe the current file. */
	char job[LIMIT_TEXT_BYTES + 1];
	const char *path;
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

static void note_source(void *context, const struct uploaded_source *source)
{
	struct import *import = context;
	progress_clear(&import->progress);
	summary_add(&import->summary, import->path, source);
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
	const struct upload_options options = {.dir = import->session.dir,
					       .job = import->job,
					       .program = program,
					       .advanced = show_progress,
					       .stored = note_source,
					       .context = import};
	import->gpu_records = import->sources = 0;
	progress_begin(&import->progress, "storing", import->path,
		       spool_record_count(import->spool));
	return upload_spool(import->spool, &options, &import->failure);
}

static void store(struct import *import)
{
	import->stopped = true;
	if (!connect_once(import))
		return;
	if (send_spool(import) < 0) {
		fail(import, import->path, import->failure.message);
		return;
	}
	import->stopped = false;
	import->valid_files++;
	uint64_t graphs = spool_opaque_graph_launches(import->spool);
	if (graphs)
		summary_warn(&import->summary, "opaque_graphs", "In %s " UPLOAD_OPAQUE_GRAPHS ".",
			     import->path, graphs, graphs == 1 ? "" : "es");
	else if (!import->gpu_records)
		summary_warn(&import->summary, "no_gpu_records", "%s has no GPU work: %s.",
			     import->path, spool_facts(import->spool)->gpu_advice);
}

/* Appends the first `length` bytes of the path and then `ending`, quoted as one shell word. */
static void format_shell_word(struct buffer *out, const char *path, size_t length,
			      const char *ending)
{
	bool plain = true;
	for (size_t i = 0; i < length; i++)
		plain &= isalnum((uint8_t)path[i]) || strchr("+,-./:=@_", path[i]);
	text_append(out, plain ? " " : " '");
	for (size_t i = 0; i < length; i++)
		text_append(out, path[i] == '\'' ? "'\\''" : (char[]){path[i], 0});
	text_append_format(out, "%s%s", ending, plain ? "" : "'");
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

static int read_file(struct import *import, int fd)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return failure_set(&import->failure, -errno, "cannot open it: %m");
	if (isatty(fd))
		return failure_set(&import->failure, -EINVAL, "a terminal is not a trace");
	progress_begin(&import->progress, "reading", import->path,
		       S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0);
	const struct input_watcher watcher = {show_progress, import};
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
	import->failure = (struct failure){0};
	int rc = read_file(import, fd);
	bool is_trace = rc != INPUT_NOT_A_TRACE && rc != TRACE_FILE_NOT_EXPORTED;
	progress_clear(&import->progress);
	if (fd >= 0 && !is_stdin)
		close(fd);

	if (rc == 0)
		store(import);
	else if (is_trace)
		fail(import, path, import->failure.message);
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

	struct import import = {.invocation = invocation};
	summary_start(&import.summary, invocation->format);
	for (char **operand = invocation->operands; *operand && !import.stopped; operand++)
		import_operand(&import, *operand, job);
	int status = finish(&import);
	summary_release(&import.summary);
	return import.connected ? session_close(&import.session, status) : status;
}

const struct command import_command = {
	.name = "import",
	.summary = "store PyTorch and Nsight Systems traces as jobs",
	.description =
		"Each FILE is a trace of torch.profiler or an SQLite export of Nsight Systems,\n"
		"plain or gzipped; a folder with such files in or under it; or - for standard\n"
		"input. A file is stored only if all of it is valid, and is counted once however\n"
		"often it is imported.\n",
	.examples = "  kprofctl import trace.json.gz\n"
		    "  kprofctl import --job baseline logs/run3/\n"
		    "  kprofctl import report.sqlite\n"
		    "  zstd -dc trace.json.zst | kprofctl import --job baseline -\n",
	.operands = "FILE...",
	.takes_format = true,
	.filters = FILTERS_NONE,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
