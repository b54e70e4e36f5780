/* Parses kprofd's command line, loads the configuration and runs the server. */
#include <errno.h>
#include <getopt.h>
#include <malloc.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/failed_start.h"
#include "daemon/server.h"
#include "proto/util/suggest.h"

#define STATUS_USAGE 2

static const char help[] =
	"Usage: kprofd [--config FILE] [--db FILE] [--dir DIR] [--max-disk SIZE]\n"
	"              [--metrics ADDR:PORT] [--clickhouse URL] [--check]\n"
	"\n"
	"Stores what traced programs send, and answers kprofctl. It stays in the\n"
	"foreground and logs to stderr. SIGHUP reloads the configuration; SIGTERM\n"
	"commits and exits.\n"
	"\n"
	"  --config FILE    the configuration (" CONFIG_DEFAULT_FILE ", if it exists)\n"
	"  --db FILE        the store (" CONFIG_DEFAULT_DB ")\n"
	"  --dir DIR        the folder of the sockets (KPROF_DIR, or /run/kprof)\n"
	"  --max-disk SIZE  the disk space that the store may take (32G, or a tenth of\n"
	"                   the file system if that is less)\n"
	"  --metrics ADDR:PORT\n"
	"                   serve /metrics to Prometheus there (off)\n"
	"  --clickhouse URL send statistics to the fleet's ClickHouse there (off)\n"
	"  --clickhouse-credentials FILE\n"
	"                   a file that holds USER:PASSWORD for it\n"
	"  --clickhouse-ca FILE\n"
	"                   certificates to trust for it, in place of the system's\n"
	"  --check          only read the configuration and the flags, and exit with\n"
	"                   status 0 if they are valid; a running daemon is not touched\n"
	"  --private        as kprofctl --db starts it: read no configuration, let\n"
	"                   nothing expire, and exit when stdin closes\n"
	"  --read-only      with --private: answer questions, but store nothing\n"
	"  --help, --version\n"
	"\n"
	"Examples:\n"
	"  kprofd --dir ~/kprof --db ~/kprof.db --max-disk 2G\n"
	"  kprofd --metrics 127.0.0.1:9477\n"
	"  kprofd --check --config new.conf\n";

static const struct option options[] = {
	{"config", required_argument, NULL, 'c'},
	{"db", required_argument, NULL, 'b'},
	{"dir", required_argument, NULL, 'd'},
	{"max-disk", required_argument, NULL, 'm'},
	{"metrics", required_argument, NULL, 'M'},
	{"private", no_argument, NULL, 'p'},
	{"read-only", no_argument, NULL, 'r'},
	{"help", no_argument, NULL, 'h'},
	{"clickhouse", required_argument, NULL, 'C'},
	{"clickhouse-credentials", required_argument, NULL, 'U'},
	{"clickhouse-ca", required_argument, NULL, 'A'},
	{"check", no_argument, NULL, 'k'},
	{"version", no_argument, NULL, 'v'},
	{0},
};

static _Noreturn void refuse_usage(const char *problem, const char *word)
{
	log_error("%s%s; see 'kprofd --help'", problem, word);
	exit(STATUS_USAGE);
}

/* getopt would take a prefix for the flag, and the next flag to be added could end that. */
static void check_spelling(const char *word)
{
	if (strncmp(word, "--", 2) != 0 || !word[2])
		return;
	char name[64];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word + 2, "="), word + 2);
	struct suggestion suggestion = {.typed = name};
	for (const struct option *option = options; option->name; option++) {
		if (strcmp(name, option->name) != 0)
			suggestion_consider(&suggestion, option->name);
		else if (option->has_arg == no_argument && strchr(word, '='))
			refuse_usage("this flag takes no value: ", word);
		else
			return;
	}
	if (!suggestion.best)
		refuse_usage("there is no flag ", word);
	log_error("there is no flag %s%s", word, suggestion_text(&suggestion, "--"));
	exit(STATUS_USAGE);
}

static _Noreturn void print_and_exit(const char *text)
{
	exit(fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void take_option(int option, const char *word, struct flags *flags)
{
	check_spelling(word);
	/* getopt would take the next flag for the value. */
	if (optarg && !strchr(word, '=') && optarg[0] == '-' && optarg[1] == '-')
		option = ':';
	switch (option) {
	case 'c':
		flags->config = optarg;
		break;
	case 'b':
		flags->db = optarg;
		break;
	case 'd':
		flags->dir = optarg;
		break;
	case 'm':
		flags->max_disk = optarg;
		break;
	case 'M':
		flags->metrics = optarg;
		break;
	case 'C':
		flags->clickhouse = optarg;
		break;
	case 'U':
		flags->clickhouse_credentials = optarg;
		break;
	case 'A':
		flags->clickhouse_ca = optarg;
		break;
	case 'p':
		flags->is_private = true;
		break;
	case 'r':
		flags->read_only = true;
		break;
	case 'k':
		flags->check = true;
		break;
	case 'h':
		print_and_exit(help);
	case 'v':
		print_and_exit("kprofd " KPROF_VERSION_TEXT "\n");
	case ':':
		refuse_usage("a value must follow ", word);
	default:
		refuse_usage("there is no flag ", word);
	}
}

static struct flags parse_flags(int argc, char **argv)
{
	struct flags flags = {0};
	for (int first = optind, option;
	     (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1; first = optind)
		take_option(option, argv[first], &flags);
	if (optind < argc)
		refuse_usage("unexpected argument ", argv[optind]);
	if (flags.is_private &&
	    (!(flags.db || flags.clickhouse) || !flags.dir || flags.config || flags.max_disk))
		refuse_usage("--private needs --db and --dir, and takes no --config or --max-disk",
			     "");
	if (flags.is_private && flags.metrics)
		refuse_usage("a private daemon serves no --metrics", "");
	if (flags.is_private && flags.check)
		refuse_usage("a private daemon has no configuration to --check", "");
	if (flags.read_only && !flags.is_private)
		refuse_usage("--read-only needs --private", "");
	return flags;
}

/* By default glibc returns each batch's columns to the kernel, and faults them in again. */
static void keep_freed_memory(void)
{
	mallopt(M_MMAP_THRESHOLD, 8 << 20);
	mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

/* The daemon starts without these files, and another user may be able to read them. */
static void warn_if_unreadable(const char *key, const char *path)
{
	if (*path && access(path, R_OK) < 0)
		log_error("warning: uid %u cannot read %s, which %s names: %m", getuid(), path,
			  key);
}

static int report_valid(const struct flags *flags, const struct config *config)
{
	const struct clickhouse_settings *clickhouse = &config->fleet.clickhouse;
	if (*clickhouse->url) {
		warn_if_unreadable("clickhouse_credentials", clickhouse->credentials);
		warn_if_unreadable("clickhouse_ca", clickhouse->ca);
	}
	if (flags->config || access(CONFIG_DEFAULT_FILE, F_OK) == 0)
		printf("%s is valid.\n", flags->config ?: CONFIG_DEFAULT_FILE);
	else
		puts("There is no " CONFIG_DEFAULT_FILE ", so the defaults apply.");
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	struct flags flags = parse_flags(argc, argv);
	log_set_quiet(flags.is_private);
	keep_freed_memory();
	/* Nothing reads these counts, and each allocation would take a global lock for them. */
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

	struct failure failure = {0};
	struct config config;
	bool wrong_flag = config_load(&flags, &config, &failure) == -EINVAL;
	if (failure.code && !flags.is_private && !flags.check)
		failed_start_tell_clients(&failure);
	/* A private daemon's flags were typed to kprofctl, so our help would be the wrong one. */
	if (wrong_flag && !flags.is_private)
		refuse_usage(failure.message, "");
	if (failure.code == 0 && flags.check)
		return report_valid(&flags, &config);
	if (failure.code == 0 && server_run(&flags, &config, &failure) == 0)
		return EXIT_SUCCESS;
	log_error("%s", failure.message);
	return wrong_flag ? STATUS_USAGE : EXIT_FAILURE;
}
