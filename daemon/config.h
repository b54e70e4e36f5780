/* The daemon's settings: defaults, then the configuration file, then flags. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "daemon/fleet/send/sender.h"
#include "daemon/metrics/metrics.h"
#include "daemon/store/write/store.h"
#include "proto/util/failure.h"

#define CONFIG_DEFAULT_FILE "/etc/kprof/kprofd.conf"
#define CONFIG_DEFAULT_DB "/var/lib/kprof/kprof.db"

/* What the command line said. NULL where it said nothing. */
struct flags {
	const char *config;
	const char *db;
	const char *dir;
	const char *max_disk;
	const char *metrics;
	const char *clickhouse;
	const char *clickhouse_credentials;
	const char *clickhouse_ca;
	bool is_private;
	bool read_only;
};

struct config {
	char db[PATH_MAX];
	char dir[PATH_MAX];
	/* max_disk_bytes is 0 if nobody set it: see config_retention. */
	struct retention retention;
	gid_t admin_group;
	struct metrics_settings metrics;
	struct fleet_settings fleet;
	bool is_private;
};

/* -EINVAL: a flag is wrong. Any other failure is the file's. */
int config_load(const struct flags *flags, struct config *config, struct failure *failure);
/* With the default for max_disk, which depends on where the file lies. */
struct retention config_retention(const struct config *config, const struct store_file *file);
