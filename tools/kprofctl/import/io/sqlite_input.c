/* Opens an input as a read-only SQLite database, through a VFS that reads from a scratch. */
#include "tools/kprofctl/import/io/sqlite_input.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define HEADER_BYTES 100

/* SQLite opens files by name, and unpacked or piped content has none. So it reads through this. */
struct content_file {
	sqlite3_file base;
	const struct scratch *content;
};

static int file_read(sqlite3_file *file, void *data, int bytes, sqlite3_int64 offset)
{
	const struct scratch *content = ((struct content_file *)file)->content;
	uint64_t from = MIN((uint64_t)offset, scratch_size(content));
	size_t present = MIN((uint64_t)bytes, scratch_size(content) - from);
	if (scratch_read(content, from, data, present) < 0)
		return SQLITE_IOERR_READ;
	memset((char *)data + present, 0, (size_t)bytes - present);
	return present < (size_t)bytes ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int file_size(sqlite3_file *file, sqlite3_int64 *bytes)
{
	*bytes = (sqlite3_int64)scratch_size(((struct content_file *)file)->content);
	return SQLITE_OK;
}

static int file_close(sqlite3_file *file)
{
	(void)file;
	return SQLITE_OK;
}

static int file_lock(sqlite3_file *file, int level)
{
	(void)file, (void)level;
	return SQLITE_OK;
}

static int file_control(sqlite3_file *file, int operation, void *argument)
{
	(void)file, (void)operation, (void)argument;
	return SQLITE_NOTFOUND;
}

/* Of such a file SQLite asks nothing else, and it looks for no journal. */
static int file_characteristics(sqlite3_file *file)
{
	(void)file;
	return SQLITE_IOCAP_IMMUTABLE;
}

static const sqlite3_io_methods content_methods = {
	.iVersion = 1,
	.xClose = file_close,
	.xRead = file_read,
	.xFileSize = file_size,
	.xLock = file_lock,
	.xUnlock = file_lock,
	.xFileControl = file_control,
	.xDeviceCharacteristics = file_characteristics,
};

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
		     int *granted)
{
	if (!(flags & SQLITE_OPEN_MAIN_DB)) {
		sqlite3_vfs *system = sqlite3_vfs_find(NULL);
		return system->xOpen(system, name, file, flags, granted);
	}
	*(struct content_file *)file = (struct content_file){{&content_methods}, vfs->pAppData};
	if (granted)
		*granted = flags;
	return SQLITE_OK;
}

/* SQLite would call a short file malformed, or pad a truncated last page with zeros. */
static int check_length(const struct scratch *content, struct failure *failure)
{
	uint8_t header[HEADER_BYTES];
	uint64_t size = scratch_size(content);
	if (size < sizeof(header))
		return failure_set(failure, -EBADMSG,
				   "cut off at byte %" PRIu64 ": the database has no whole header",
				   size);
	int rc = scratch_read(content, 0, header, sizeof(header));
	if (rc < 0)
		return failure_set(failure, rc, "cannot read it: %s", strerror(-rc));

	uint32_t pages;
	memcpy(&pages, header + 28, sizeof(pages));
	uint64_t page_bytes = (uint64_t)header[16] << 8 | (uint64_t)header[17] << 16;
	bool count_is_current = memcmp(header + 24, header + 92, 4) == 0;
	uint64_t wanted = count_is_current ? be32toh(pages) * page_bytes : 0;
	if (size < wanted)
		return failure_set(failure, -EBADMSG,
				   "cut off at byte %" PRIu64 ": the database has %" PRIu64
				   " bytes",
				   size, wanted);
	return 0;
}

int sqlite_input_open(struct sqlite_input *database, struct input *input, struct failure *failure)
{
	int rc = input_keep(input, &database->content);
	if (rc == 0)
		rc = check_length(&database->content, failure);
	if (rc < 0)
		return rc;
	const sqlite3_vfs *system = sqlite3_vfs_find(NULL);
	if (!system)
		return scratch_explain(-ENOMEM, failure);

	snprintf(database->vfs_name, sizeof(database->vfs_name), "%p", (void *)database);
	database->vfs = *system;
	database->vfs.zName = database->vfs_name;
	database->vfs.pAppData = &database->content;
	database->vfs.xOpen = open_file;
	sqlite3_vfs_register(&database->vfs, false);

	const char *setup = "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON;"
			    "SELECT count(*) FROM sqlite_master";
	if (sqlite3_open_v2("/input", &database->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX,
			    database->vfs_name) != SQLITE_OK ||
	    sqlite3_exec(database->db, setup, NULL, NULL, NULL) != SQLITE_OK)
		return sqlite_input_explain(database, "the list of tables", failure);
	return 0;
}

bool sqlite_input_has(const struct sqlite_input *database, const char *table, const char *column)
{
	return sqlite3_table_column_metadata(database->db, NULL, table, column, NULL, NULL, NULL,
					     NULL, NULL) == SQLITE_OK;
}

int sqlite_input_explain(const struct sqlite_input *database, const char *what,
			 struct failure *failure)
{
	const char *cause = sqlite3_errmsg(database->db);
	switch (sqlite3_errcode(database->db)) {
	case SQLITE_NOMEM:
		return scratch_explain(-ENOMEM, failure);
	case SQLITE_FULL:
		return scratch_explain(-ENOSPC, failure);
	case SQLITE_IOERR:
	case SQLITE_CANTOPEN:
		return failure_set(failure, -EIO, "cannot read %s: %s", what, cause);
	default:
		/* The cause can quote the file, and has to stay one line. */
		return failure_set(failure, -EBADMSG, "damaged in %s: %.*s", what,
				   (int)strcspn(cause, "\n"), cause);
	}
}

void sqlite_input_close(struct sqlite_input *database)
{
	sqlite3_close(database->db);
	if (database->vfs.zName)
		sqlite3_vfs_unregister(&database->vfs);
	scratch_release(&database->content);
	*database = (struct sqlite_input){0};
}
