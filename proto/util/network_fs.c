/* Knows network file systems by their magic number, and those of FUSE by their type's name. */
#include "proto/util/network_fs.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "proto/util/array.h"

#define FUSE_MAGIC 0x65735546

static const uint32_t network_magics[] = {
	0x00006969, /* NFS, which VAST, EFS and Filestore also are */
	0x0bd00bd0, /* Lustre */
	0x47504653, /* GPFS */
	0x19830326, /* BeeGFS */
	0x00c36400, /* CephFS */
	0xff534d42, /* CIFS */
	0xfe534d42, /* SMB 2 and later */
	0x0000517b, /* SMB */
	0x18031977, /* WekaFS */
	0xaad7aaea, /* PanFS */
	0x01021997, /* 9p */
	0x5346414f, /* OpenAFS */
	0x6b414653, /* AFS */
	0x01161970, /* GFS2 */
	0x7461636f, /* OCFS2 */
	0x20030528, /* OrangeFS */
	0xbeefdead, /* StorNext */
};

/* A FUSE mount whose type or source begins with one of these is shared. Many others are local. */
static const char *const network_fuse_names[] = {
	"sshfs",   "glusterfs", "ceph",          "juicefs",  "s3fs",     "gcsfuse",
	"goofys",  "geesefs",   "mountpoint-s3", "blobfuse", "rclone",   "daos",
	"dfuse",   "mfs",       "moosefs",       "lizardfs", "saunafs",  "seaweedfs",
	"alluxio", "quobyte",   "cubefs",        "hf3fs",    "virtiofs", "nfs",
};

static bool is_network_fuse_name(const char *name)
{
	if (strncmp(name, "fuse.", strlen("fuse.")) == 0)
		name += strlen("fuse.");
	for (size_t i = 0; i < ARRAY_LENGTH(network_fuse_names); i++)
		if (strncasecmp(name, network_fuse_names[i], strlen(network_fuse_names[i])) == 0)
			return true;
	return false;
}

static bool is_network_fuse(const char *path)
{
	struct stat status;
	FILE *mounts = stat(path, &status) == 0 ? fopen("/proc/self/mountinfo", "re") : NULL;
	if (!mounts)
		return false;
	char wanted[32];
	snprintf(wanted, sizeof(wanted), "%u:%u", major(status.st_dev), minor(status.st_dev));
	bool found = false;
	char *line = NULL;
	for (size_t room = 0; !found && getline(&line, &room, mounts) > 0;) {
		char device[32], type[64], source[64];
		const char *rest = strstr(line, " - ");
		found = rest && sscanf(line, "%*s %*s %31s", device) == 1 &&
			strcmp(device, wanted) == 0 &&
			sscanf(rest, " - %63s %63s", type, source) == 2 &&
			(is_network_fuse_name(type) || is_network_fuse_name(source));
	}
	free(line);
	fclose(mounts);
	return found;
}

bool network_fs_holds(const char *path)
{
	char copy[PATH_MAX];
	snprintf(copy, sizeof(copy), "%s", path);
	struct statfs status;
	for (char *place = copy;; place = dirname(place)) {
		if (statfs(place, &status) == 0) {
			path = place;
			break;
		}
		if (errno != ENOENT || strcmp(place, ".") == 0 || strcmp(place, "/") == 0)
			return false;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(network_magics); i++)
		if ((uint32_t)status.f_type == network_magics[i])
			return true;
	return status.f_type == FUSE_MAGIC && is_network_fuse(path);
}

void network_fs_host_file(const char *folder, char path[PATH_MAX])
{
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, HOST_NAME_MAX);
	for (char *c = host; *c; c++)
		if (!isalnum((unsigned char)*c) && *c != '-' && *c != '.')
			*c = '_';
	snprintf(path, PATH_MAX, "%s/kprof.%s.db", folder, host);
}
