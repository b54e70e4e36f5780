/* The daemon's settings. Flags override the configuration file, which overrides the defaults. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "daemon/fleet/send/sender.h"
#include "daemon/metrics/metrics.h"
#include "daemon/names/class_patterns.h"
#include "daemon/store/write/store.h"
#include "proto/util/failure.h"

#define CONFIG_DEFAULT_FILE "/etc/kprof/kprofd.conf"
#define CONFIG_DEFAULT_FOLDER "/var/lib/kprof"
#define CONFIG_DEFAULT_DB CONFIG_DEFAULT_FOLDER "/kprof.db"

/* The flags of the command line. A text is NULL if its flag was not given. */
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
	bool check;
};

struct config {
	char db[PATH_MAX];
	char dir[PATH_MAX];
	/* Its max_disk_bytes is 0 if nobody set it. config_retention fills in the default. */
	struct retention retention;
	gid_t admin_group;
	struct metrics_settings metrics;
	struct fleet_settings fleet;
	/* Without has_classes, as in most private daemons, the store keeps the patterns that it
	 * has. */
	char class_patterns[CLASS_PATTERNS_BYTES];
	bool has_classes;
	bool is_private;
};

/* Fills *config. Returns -EINVAL if a flag is wrong, and another error if the file is. */
int config_load(const struct flags *flags, struct config *config, struct failure *failure);
/*
 * Returns the limits for the store in `file`. The default of max_disk depends on the size of its
 * file system.
 */
struct retention config_retention(const struct config *config, const struct store_file *file);
