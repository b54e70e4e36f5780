/* Finds the default files of this host and of others in the current folder. */
#include "tools/kprofctl/client/default_db.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/network_fs.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/report.h"

#define PLAIN_DB "./kprof.db"
#define HOST_DBS "./kprof.*.db"
#define NAMED_FILES 8

/* Lists the files other than `chosen`. */
static void list_others(const glob_t *files, const char *chosen, struct buffer *out)
{
	size_t count = 0;
	for (size_t i = 0; i < files->gl_pathc; i++)
		if (strcmp(files->gl_pathv[i], chosen) != 0 && ++count <= NAMED_FILES)
			text_append_format(out, "%s%s", count > 1 ? ", " : "", files->gl_pathv[i]);
	if (count > NAMED_FILES)
		text_append_format(out, " and %zu more", count - NAMED_FILES);
}

static int choose_existing(const char *dir, bool shared, bool reads, char chosen[PATH_MAX])
{
	glob_t files = {0};
	bool has_plain = access(PLAIN_DB, F_OK) == 0;
	if (shared || !has_plain)
		glob(HOST_DBS, 0, NULL, &files);
	if (has_plain && access(chosen, F_OK) < 0)
		snprintf(chosen, PATH_MAX, "%s", PLAIN_DB);
	else if (shared && reads && !has_plain && files.gl_pathc == 1)
		snprintf(chosen, PATH_MAX, "%s", files.gl_pathv[0]);
	struct buffer others = {0};
	list_others(&files, chosen, &others);
	if (has_plain && strcmp(chosen, PLAIN_DB) != 0)
		text_append_format(&others, "%s%s", others.length ? ", and " : "", PLAIN_DB);
	globfree(&files);

	int status = STATUS_OK;
	bool exists = access(chosen, F_OK) == 0;
	if (exists && others.length)
		report_note(
			"no daemon in %s, so using %s; this leaves out %s: choose one with --db",
			dir, chosen, text_finish(&others));
	else if (exists)
		report_note("no daemon in %s, so using %s", dir, chosen);
	else if (others.length)
		status = report_failure(
			"no daemon in %s and no %s here, but there is %s: choose one with --db",
			dir, chosen, text_finish(&others));
	else
		status =
			report_failure("no daemon in %s and no %s here; "
				       "record something with 'kprofctl run' or 'kprofctl import', "
				       "or give --dir or --db",
				       dir, chosen);
	buffer_release(&others);
	return status;
}

int default_db_choose(const char *dir, bool creates, bool reads, const char **path)
{
	static char chosen[PATH_MAX];
	*path = chosen;
	bool shared = network_fs_holds(".");
	if (shared)
		network_fs_host_file(".", chosen);
	else
		snprintf(chosen, sizeof(chosen), "%s", PLAIN_DB);
	if (!creates)
		return choose_existing(dir, shared, reads, chosen);
	report_note("no daemon in %s, so using %s%s", dir, chosen,
		    shared ? ", since hosts cannot share a file on a network file system" : "");
	return STATUS_OK;
}
