/* Reads the configuration file and the flags. One table gives each key its parser and its field. */
#include "daemon/config.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "daemon/base/peer.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/duration.h"
#include "proto/util/network_fs.h"
#include "proto/util/text.h"
#include "proto/wire/sockets.h"

#define DEFAULT_MAX_DISK_BYTES (UINT64_C(32) << 30)
#define DEFAULT_FILE_SYSTEM_DIVISOR 10
#define CLASS_KEY_PREFIX "class_"
#define BLANKS " \t"
#define LINE_BYTES 4096

/* Parses a setting into *value. Returns NULL, or what the text should have been, for an error. */
typedef const char *value_parser(const char *text, void *value);

static const char *parse_path(const char *text, void *value)
{
	return *text && snprintf(value, PATH_MAX, "%s", text) < PATH_MAX ? NULL : "a path";
}

/* A relative path could be meant from the file's folder, or from wherever the daemon starts. */
static const char *parse_absolute_path(const char *text, void *value)
{
	return *text == '/' ? parse_path(text, value) : "a path that starts with /";
}

/* Reads a decimal number. Returns where its unit starts, or NULL if there is no number. */
static const char *parse_amount(const char *text, double *amount)
{
	char *end;
	*amount = strtod(text, &end);
	if (!isdigit((unsigned char)*text) || end != text + strspn(text, "0123456789."))
		return NULL;
	return end + strspn(end, BLANKS);
}

static const char *parse_size(const char *text, void *value)
{
	static const char prefixes[] = "KMGT";
	double bytes;
	const char *unit = parse_amount(text, &bytes);
	const char *prefix = unit && *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
	if (prefix) {
		bytes *= (double)(UINT64_C(1) << 10 * (prefix - prefixes + 1));
		unit += strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
	}
	if (!unit || (*unit && strcasecmp(unit, "B") != 0) || bytes > (double)(INT64_MAX / 2))
		return "a size such as 500M or 32G";
	*(uint64_t *)value = (uint64_t)bytes;
	return bytes < STORE_MIN_DISK_BYTES ? "at least 8M" : NULL;
}

static const char *parse_duration(const char *text, void *value)
{
	uint64_t *duration_ns = value;
	*duration_ns = 0;
	if (strcmp(text, "unlimited") == 0)
		return NULL;
	if (duration_parse(text, LIMIT_TIME_NS, duration_ns) < 0 || *duration_ns < SECOND_NS)
		return "a time such as 90s, 30m, 12h, 14d or 8w, or 'unlimited'";
	return NULL;
}

static const char *parse_group(const char *text, void *value)
{
	const struct group *group = getgrnam(text);
	uint64_t gid = group ? group->gr_gid : 0;
	if (!group && text_parse_unsigned(text, PEER_NO_GROUP - 1, &gid) < 0)
		return "a group of this system, by name or number";
	*(gid_t *)value = (gid_t)gid;
	return NULL;
}

static const char *parse_url(const char *text, void *value)
{
	bool off = strcmp(text, "off") == 0;
	const char *expected = off ? NULL : clickhouse_check_url(text);
	/* strncpy zeroes the rest, which matters since settings are compared as bytes. */
	if (!expected)
		strncpy(value, off ? "" : text, CLICKHOUSE_URL_BYTES - 1);
	return expected;
}

static const char *parse_interval(const char *text, void *value)
{
	uint64_t *interval_ns = value;
	*interval_ns = 0;
	if (strcmp(text, "auto") == 0)
		return NULL;
	if (parse_duration(text, value) || *interval_ns == 0 || *interval_ns > HOUR_NS)
		return "a time from 1s to 1h, or auto";
	return NULL;
}

static const char *parse_node_name(const char *text, void *value)
{
	if (!*text || snprintf(value, FLEET_NODE_NAME_BYTES, "%s", text) >= FLEET_NODE_NAME_BYTES)
		return "a name";
	return NULL;
}

/* Returns the value as an error may quote it. A URL is hidden if it may hold a password. */
static const char *quotable(value_parser *parse, const char *text)
{
	return parse == parse_url && strpbrk(text, "@?") ? "..." : text;
}

static const struct setting {
	const char *key;
	value_parser *parse;
	size_t offset;
} settings[] = {
	{"db", parse_absolute_path, offsetof(struct config, db)},
	{"dir", parse_absolute_path, offsetof(struct config, dir)},
	{"max_disk", parse_size, offsetof(struct config, retention.max_disk_bytes)},
	{"keep_records", parse_duration, offsetof(struct config, retention.records_ns)},
	{"keep_minutes", parse_duration, offsetof(struct config, retention.minutes_ns)},
	{"keep_hours", parse_duration, offsetof(struct config, retention.hours_ns)},
	{"admin_group", parse_group, offsetof(struct config, admin_group)},
	{"metrics", metrics_parse_address, offsetof(struct config, metrics.address)},
	{"metrics_kernel_names", metrics_parse_kernel_names,
	 offsetof(struct config, metrics.hide_kernel_names)},
	{"clickhouse", parse_url, offsetof(struct config, fleet.clickhouse.url)},
	{"clickhouse_credentials", parse_absolute_path,
	 offsetof(struct config, fleet.clickhouse.credentials)},
	{"clickhouse_ca", parse_absolute_path, offsetof(struct config, fleet.clickhouse.ca)},
	{"clickhouse_interval", parse_interval, offsetof(struct config, fleet.interval_ns)},
	{"node_name", parse_node_name, offsetof(struct config, fleet.node_name)},
};

struct config_reader {
	const char *path;
	FILE *file;
	int line;
	int line_of[ARRAY_LENGTH(settings)];
	struct config *config;
	struct failure *failure;
};

#define REFUSE(reader, format, ...)                                                                \
	failure_set((reader)->failure, -EBADMSG, "%s:%d: " format, (reader)->path, (reader)->line, \
		    ##__VA_ARGS__)

/* Pasted text brings no-break spaces and the like, with which a mistake looks right. */
static const char *hint_for(const char *text)
{
	while (*text && isascii((unsigned char)*text))
		text++;
	return *text ? " (it has a character that is not ASCII, perhaps an invisible one)" : "";
}

/* Drops a byte-order mark, a comment, and the indent, which inih would take for a continuation. */
static char *content_of(char *line)
{
	line += strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	line += strspn(line, BLANKS);
	for (char *c = line; *c; c++)
		if ((*c == '#' || *c == ';') && (c == line || strchr(BLANKS, c[-1])))
			*c = '\0';
	for (size_t end = strlen(line); end && strchr(BLANKS, line[end - 1]); end--)
		line[end - 1] = '\0';
	return line;
}

/* Reads a line, which LF, CRLF or CR ends. Returns false at the end of the file or on a failure. */
static bool next_line(struct config_reader *reader, char line[LINE_BYTES])
{
	reader->line++;
	size_t length = 0;
	int c;
	while ((c = getc(reader->file)) > 0 && c != '\n' && c != '\r' && length < LINE_BYTES - 1)
		line[length++] = (char)c;
	line[length] = '\0';
	if (c == '\r' && (c = getc(reader->file)) != '\n')
		ungetc(c, reader->file);
	else if (c == '\0')
		REFUSE(reader, "this is not UTF-8 text");
	else if (c != '\n' && c != EOF)
		REFUSE(reader, "a line can have at most %d bytes", LINE_BYTES - 1);
	if (ferror(reader->file))
		failure_set(reader->failure, -EIO, "cannot read %s: %m", reader->path);
	return !reader->failure->code && (length || c != EOF);
}

/* inih reads through this, since it neither counts lines for its handler nor reports long ones. */
static char *read_line(char *out, int room, void *context)
{
	struct config_reader *reader = context;
	char line[LINE_BYTES];
	if (!next_line(reader, line))
		return NULL;
	const char *content = content_of(line);
	int key_bytes = (int)strcspn(content, BLANKS "=:");
	if (snprintf(out, (size_t)room, "%s", content) >= room - 1)
		REFUSE(reader, "%.*s: a setting can have at most %d bytes",
		       key_bytes < 32 ? key_bytes : 32, content, room - 2);
	else if (*out && (*out == '[' || out[strcspn(out, "=:")] != '='))
		REFUSE(reader, "'%s' is not of the form 'key = value'%s", out, hint_for(out));
	return reader->failure->code ? NULL : out;
}

static void refuse_key(struct config_reader *reader, const char *key)
{
	char keys[512] = "";
	for (size_t i = 0, used = 0; i < ARRAY_LENGTH(settings); i++)
		used += (size_t)snprintf(keys + used, sizeof(keys) - used, "%s%s", i ? ", " : "",
					 settings[i].key);
	REFUSE(reader,
	       "unknown key '%s'%s; the keys are %s, and " CLASS_KEY_PREFIX
	       " with the name of a class",
	       key, hint_for(key), keys);
}

static void unquote(const char *text, char bare[LINE_BYTES])
{
	int length = (int)strlen(text);
	int quotes = length >= 2 && strchr("\"'", *text) && text[length - 1] == *text;
	snprintf(bare, LINE_BYTES, "%.*s", length - 2 * quotes, text + quotes);
}

static const char *parse_setting(const struct setting *setting, const char *text,
				 struct config *config)
{
	char bare[LINE_BYTES];
	unquote(text, bare);
	return setting->parse(bare, (char *)config + setting->offset);
}

static void refuse_class(struct config_reader *reader, const char *key)
{
	char names[128] = "";
	for (int class = 0, used = 0; class < CLASS_COUNT; class ++)
		used += snprintf(names + used, sizeof(names) - (size_t)used, "%s%s",
				 class ? ", " : "", kernel_class_name(class));
	REFUSE(reader, "unknown class in '%s'%s; the classes are %s", key, hint_for(key), names);
}

/* Unlike the other keys, these may be repeated. */
static void take_class_pattern(struct config_reader *reader, const char *key, const char *text)
{
	int class = kernel_class_parse(key + strlen(CLASS_KEY_PREFIX));
	char bare[LINE_BYTES];
	unquote(text, bare);
	const char *expected;
	if (class < 0)
		refuse_class(reader, key);
	else if ((expected = class_patterns_add(reader->config->class_patterns, class, bare)))
		REFUSE(reader, "%s must be %s, not '%s'%s", key, expected, text, hint_for(text));
}

static int take_setting(void *context, const char *section, const char *key, const char *text)
{
	(void)section;
	struct config_reader *reader = context;
	size_t i = 0;
	while (i < ARRAY_LENGTH(settings) && strcmp(key, settings[i].key) != 0)
		i++;
	const char *expected;
	if (strncmp(key, CLASS_KEY_PREFIX, strlen(CLASS_KEY_PREFIX)) == 0)
		take_class_pattern(reader, key, text);
	else if (i == ARRAY_LENGTH(settings))
		refuse_key(reader, key);
	else if (reader->line_of[i])
		REFUSE(reader, "%s was set on line %d already", key, reader->line_of[i]);
	else if ((expected = parse_setting(&settings[i], text, reader->config)))
		REFUSE(reader, "%s must be %s, not '%s'%s", key, expected,
		       quotable(settings[i].parse, text), hint_for(text));
	else
		reader->line_of[i] = reader->line;
	return reader->failure->code == 0;
}

static int read_file(const struct flags *flags, struct config *config, struct failure *failure)
{
	struct config_reader reader = {.path = flags->config ? flags->config : CONFIG_DEFAULT_FILE,
				       .config = config,
				       .failure = failure};
	reader.file = fopen(reader.path, "re");
	if (!reader.file && errno == ENOENT && !flags->config)
		return 0;
	if (!reader.file)
		return failure_set(failure, -EIO, "cannot open %s: %m", reader.path);
	reader.line = ini_parse_stream(read_line, &reader, take_setting, &reader);
	if (reader.line)
		REFUSE(&reader, "this is not of the form 'key = value'");
	fclose(reader.file);
	return failure->code;
}

/* A private daemon takes only the classes from a configuration file, and only to store them. */
static void read_classes(const struct flags *flags, struct config *config, struct failure *failure)
{
	const struct flags file = {.config = getenv("KPROF_CLASSES")};
	struct config read = {0};
	if (flags->read_only || !file.config || !*file.config ||
	    read_file(&file, &read, failure) < 0)
		return;
	memcpy(config->class_patterns, read.class_patterns, sizeof(read.class_patterns));
	config->has_classes = true;
}

static void take_flag(const char *flag, const char *text, value_parser *parse, void *value,
		      struct failure *failure)
{
	const char *expected = text ? parse(text, value) : NULL;
	if (expected)
		failure_set(failure, -EINVAL, "%s must be %s, not '%s'", flag, expected,
			    quotable(parse, text));
}

int config_load(const struct flags *flags, struct config *config, struct failure *failure)
{
	*config = (struct config){.db = CONFIG_DEFAULT_DB,
				  .admin_group = PEER_NO_GROUP,
				  .is_private = flags->is_private};
	/* Diskless nodes may share this folder. A store that is there already stays in use. */
	if (!flags->db && access(config->db, F_OK) < 0 && network_fs_holds(config->db))
		network_fs_host_file(CONFIG_DEFAULT_FOLDER, config->db);
	parse_path(sockets_dir(), config->dir);
	gethostname(config->fleet.node_name, sizeof(config->fleet.node_name) - 1);
	if (!flags->is_private) {
		config->retention =
			(struct retention){.minutes_ns = 14 * DAY_NS, .hours_ns = 400 * DAY_NS};
		config->has_classes = true;
		read_file(flags, config, failure);
	} else {
		read_classes(flags, config, failure);
	}
	take_flag("--db", flags->db, parse_path, config->db, failure);
	take_flag("--dir", flags->dir, parse_path, config->dir, failure);
	take_flag("--metrics", flags->metrics, metrics_parse_address, &config->metrics.address,
		  failure);
	struct clickhouse_settings *clickhouse = &config->fleet.clickhouse;
	take_flag("--clickhouse", flags->clickhouse, parse_url, clickhouse->url, failure);
	take_flag("--clickhouse-credentials", flags->clickhouse_credentials, parse_path,
		  clickhouse->credentials, failure);
	take_flag("--clickhouse-ca", flags->clickhouse_ca, parse_path, clickhouse->ca, failure);
	take_flag("--max-disk", flags->max_disk, parse_size, &config->retention.max_disk_bytes,
		  failure);
	return failure->code;
}

struct retention config_retention(const struct config *config, const struct store_file *file)
{
	struct retention retention = config->retention;
	if (config->is_private || retention.max_disk_bytes)
		return retention;
	uint64_t bytes = file_system_bytes(file) / DEFAULT_FILE_SYSTEM_DIVISOR;
	retention.max_disk_bytes =
		bytes == 0 || bytes > DEFAULT_MAX_DISK_BYTES ? DEFAULT_MAX_DISK_BYTES : bytes;
	if (retention.max_disk_bytes < STORE_MIN_DISK_BYTES)
		retention.max_disk_bytes = STORE_MIN_DISK_BYTES;
	return retention;
}
