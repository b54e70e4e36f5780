/*
 * Compares inodes to find files that were removed or replaced. A file that is overwritten keeps its
 * inode, but its first pages change, which they otherwise do only in a checkpoint.
 *
 * The layouts of the WAL and of its index are those of sqlite.org/walformat.html.
 */
#include "daemon/store/recovery/file_watch.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "daemon/store/sqlite/schema.h"
#include "proto/util/hash.h"

#define INDEX_REGION_BYTES 32768
/* These are positions in the WAL's index, in words of 32 bits. */
#define INDEX_LAST_FRAME 4
#define INDEX_SALT 8
#define INDEX_COPIED_FRAMES 24
#define INDEX_ATTEMPTED_FRAMES 32

/* The lowest bit of the magic number gives the byte order of the checksums. */
#define WAL_MAGIC 0x377f0682U
/* SQLite's WAL does not say which database it belongs to, so this attribute of the file does. */
#define OWNER_ATTRIBUTE "user.kprof.inodes"

struct wal_header {
	uint32_t magic;
	uint32_t skipped[3];
	uint32_t salt[2];
	uint32_t checksum[2];
};

struct wal_frame {
	/* These are the page's number, and the database's size if this frame is a commit. */
	uint32_t numbers[2];
	uint32_t salt[2];
	uint32_t checksum[2];
	uint32_t page[SCHEMA_PAGE_BYTES / 4];
};

struct wal_owner {
	uint64_t database_inode;
	uint64_t wal_inode;
};

/* The index is read through SQLite, since closing a descriptor of ours would drop its locks. */
static const volatile uint32_t *map_index(struct db *db)
{
	sqlite3_file *file = NULL;
	volatile void *region = NULL;
	sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	if (file && file->pMethods)
		file->pMethods->xShmMap(file, 0, INDEX_REGION_BYTES, 0, &region);
	return region;
}

static struct wal_progress progress_of(const volatile uint32_t *index)
{
	return (struct wal_progress){{index[INDEX_SALT], index[INDEX_SALT + 1]},
				     index[INDEX_COPIED_FRAMES],
				     index[INDEX_ATTEMPTED_FRAMES]};
}

static bool is_zeroed(const uint8_t *page)
{
	return page[0] == 0 && memcmp(page, page + 1, SCHEMA_PAGE_BYTES - 1) == 0;
}

static bool was_overwritten(struct file_watch *watch, const struct store_file *file, struct db *db)
{
	const volatile uint32_t *index = map_index(db);
	if (!index)
		return false;
	uint64_t modified_ns = file_modified_ns(file);
	struct file_watch now = {.progress = progress_of(index)};
	/* The third page is that of `meta`, which has the store's id. */
	uint8_t pages[3][SCHEMA_PAGE_BYTES] = {0};
	ssize_t bytes = pread(file->fd, pages, sizeof(pages), 0);
	struct wal_progress after = progress_of(index);
	now.hash = XXH3_64bits_withSeed(pages[0], SCHEMA_PAGE_BYTES,
					XXH3_64bits(pages[2], SCHEMA_PAGE_BYTES));
	/* Another connection's checkpoint may be under way. */
	now.has_hash = bytes >= 0 && memcmp(&now.progress, &after, sizeof(after)) == 0 &&
		       after.copied_frames >= after.attempted_frames;
	bool changed = watch->has_hash && now.has_hash && watch->hash != now.hash &&
		       memcmp(&watch->progress, &after, sizeof(after)) == 0;
	/* A zeroed page is damage, and the WAL still belongs to the rest of the file. */
	if (changed && bytes == sizeof(pages) && (is_zeroed(pages[0]) || is_zeroed(pages[2])))
		file->gate->damage_seen = true;
	else if (changed)
		return true;
	*watch = now;
	file->gate->checked_modified_ns = modified_ns;
	return false;
}

void file_watch_start(struct file_watch *watch, const struct store_file *file, struct db *db)
{
	*watch = (struct file_watch){0};
	was_overwritten(watch, file, db);
	file->gate->wal_inode = file_inode_at(file->wal_path);
	file->gate->index_inode = file_inode_at(file->index_path);
	struct wal_owner owner = {file_inode_at(file->path), file->gate->wal_inode};
	setxattr(file->wal_path, OWNER_ATTRIBUTE, &owner, sizeof(owner), 0);
}

enum file_change file_watch_check(struct file_watch *watch, const struct store_file *file,
				  struct db *db)
{
	if (!file_is_at_path(file))
		return FILE_MOVED;
	if (was_overwritten(watch, file, db))
		return FILE_OVERWRITTEN;
	return file_wal_is_at_path(file) ? FILE_UNCHANGED : FILE_WAL_REMOVED;
}

bool file_watch_wal_is_foreign(const struct store_file *file)
{
	struct wal_owner owner;
	/* If both inodes are new, the two files were copied together. */
	return getxattr(file->wal_path, OWNER_ATTRIBUTE, &owner, sizeof(owner)) == sizeof(owner) &&
	       owner.wal_inode == file_inode_at(file->wal_path) &&
	       owner.database_inode != file_inode_at(file->path);
}

static void add_to_checksum(uint32_t sum[2], const uint32_t *words, size_t count, bool big_endian)
{
	for (size_t i = 0; i < count; i += 2) {
		sum[0] += (big_endian ? be32toh(words[i]) : le32toh(words[i])) + sum[1];
		sum[1] += (big_endian ? be32toh(words[i + 1]) : le32toh(words[i + 1])) + sum[0];
	}
}

static bool frame_follows(const struct wal_frame *frame, const uint32_t before[2], bool big_endian)
{
	uint32_t sum[2] = {be32toh(before[0]), be32toh(before[1])};
	add_to_checksum(sum, frame->numbers, 2, big_endian);
	add_to_checksum(sum, frame->page, SCHEMA_PAGE_BYTES / 4, big_endian);
	return sum[0] == be32toh(frame->checksum[0]) && sum[1] == be32toh(frame->checksum[1]);
}

/*
 * A crash or a full disk can leave a commit's frame behind that was never acknowledged. But if the
 * next frame builds on its checksum, then that commit had succeeded.
 */
static bool has_commit_after(int fd, uint32_t last_frame)
{
	struct wal_header header;
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return false;
	bool magic_is_right = (be32toh(header.magic) & ~1U) == WAL_MAGIC;
	struct wal_frame frame;
	uint32_t before[2] = {0};
	bool after_commit = false;
	for (off_t offset = (off_t)(sizeof(header) + last_frame * sizeof(frame));
	     pread(fd, &frame, sizeof(frame), offset) == sizeof(frame); offset += sizeof(frame)) {
		if (!magic_is_right ||
		    (after_commit && frame_follows(&frame, before, be32toh(header.magic) & 1)))
			return true;
		after_commit = frame.numbers[1] &&
			       memcmp(frame.salt, header.salt, sizeof(frame.salt)) == 0;
		memcpy(before, frame.checksum, sizeof(before));
	}
	return false;
}

bool file_watch_wal_is_damaged(const struct store_file *file, struct db *db)
{
	const volatile uint32_t *index = map_index(db);
	int fd = index ? open(file->wal_path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		return false;
	bool damaged = has_commit_after(fd, index[INDEX_LAST_FRAME]);
	close(fd);
	return damaged;
}
