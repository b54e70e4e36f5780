/* Checks that the library is installed, that CUDA will load it, and the KPROF_ variables. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/cupti/tuning.h"
#include "proto/util/array.h"
#include "proto/util/suggest.h"
#include "proto/util/text.h"
#include "proto/wire/limits.h"
#include "tools/kprofctl/client/installation.h"
#include "tools/kprofctl/doctor/findings.h"
#include "tools/kprofctl/run/variables.h"

#define PREFIX "KPROF_"

static bool is_between(const char *value, uint32_t least, uint32_t most)
{
	uint64_t number;
	return text_parse_unsigned(value, most, &number) == 0 && number >= least;
}

static bool is_number(const char *value)
{
	return is_between(value, 0, UINT32_MAX);
}

static bool is_zero_or_one(const char *value)
{
	return is_between(value, 0, 1);
}

static bool is_flush_period(const char *value)
{
	return is_between(value, TUNING_MIN_FLUSH_MS, TUNING_MAX_FLUSH_MS);
}

static bool is_buffer_size(const char *value)
{
	return is_between(value, TUNING_MIN_BUFFER_KIB, TUNING_MAX_BUFFER_KIB);
}

static bool is_short(const char *value)
{
	return strlen(value) <= LIMIT_TEXT_BYTES;
}

/* The library, too, skips spaces before an item. */
static bool all_items(const char *list, const char *ends,
		      bool (*is_valid)(const char *item, size_t length))
{
	while (*(list += strspn(list, ", "))) {
		size_t length = strcspn(list, ends);
		if (!is_valid(list, length))
			return false;
		list += length;
	}
	return true;
}

static bool is_label(const char *item, size_t length)
{
	size_t key_bytes = strcspn(item, "=,");
	return key_bytes > 0 && key_bytes < length && key_bytes <= LIMIT_TEXT_BYTES &&
	       length - key_bytes - 1 <= LIMIT_TEXT_BYTES;
}

static bool is_tracer(const char *item, size_t length)
{
	static const char *const tracers[] = {"gpu", "host", "launch"};
	for (size_t i = 0; i < ARRAY_LENGTH(tracers); i++)
		if (strlen(tracers[i]) == length && strncmp(item, tracers[i], length) == 0)
			return true;
	return false;
}

static bool are_labels(const char *value)
{
	return all_items(value, ",", is_label);
}

static bool are_tracers(const char *value)
{
	return all_items(value, ", ", is_tracer);
}

static const struct variable {
	const char *name;
	/* If this is NULL, any value is accepted. */
	bool (*is_valid)(const char *value);
	const char *advice;
} variables[] = {
	{"KPROF_DIR", NULL, NULL},
	{"KPROF_JOB", is_short, "give a shorter name"},
	{"KPROF_RANK", is_number, "give a number from 0"},
	{"KPROF_LABELS", are_labels, "write KEY=VALUE,KEY=VALUE"},
	{"KPROF_TRACE", are_tracers, "write any of gpu, host and launch, with commas between"},
	{"KPROF_LEVEL", is_number, "give a number from 0"},
	{TUNING_FLUSH_VARIABLE, is_flush_period, "give a number from 1 to 250"},
	{TUNING_BUFFER_VARIABLE, is_buffer_size, "give a number from 16 to 8192"},
	{"KPROF_DISABLE", NULL, NULL},
	{"KPROF_CLASSES", NULL, NULL},
	{"KPROF_COLLECT", NULL, NULL},
	{"KPROF_CUPTI", NULL, NULL},
	{"KPROF_MPS", NULL, NULL},
	{"KPROF_SHARE", is_zero_or_one, "give 0 or 1"},
	{"KPROF_LOG", NULL, NULL},
};

static void check_entry(struct findings *findings, const char *entry)
{
	char name[64];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(entry, "="), entry);
	const char *value = getenv(name);
	struct suggestion suggestion = {.typed = name};
	for (size_t i = 0; i < ARRAY_LENGTH(variables); i++) {
		const struct variable *variable = &variables[i];
		suggestion_consider(&suggestion, variable->name);
		if (strcmp(name, variable->name) != 0)
			continue;
		if (value && *value && variable->is_valid && !variable->is_valid(value))
			findings_add(findings, VERDICT_FAULT, "variables", variable->advice,
				     "%s cannot be '%.200s'", name, value);
		return;
	}
	if (suggestion.best)
		findings_add(findings, VERDICT_WARNING, "variables", "correct its name",
			     "nothing reads %s, which is close to %s", name, suggestion.best);
}

static void check_settings(struct findings *findings)
{
	size_t before = findings->counts[VERDICT_WARNING] + findings->counts[VERDICT_FAULT];
	for (char **entry = environ; *entry; entry++)
		if (strncmp(*entry, PREFIX, strlen(PREFIX)) == 0)
			check_entry(findings, *entry);
	if (variables_disable_tracing())
		findings_add(findings, VERDICT_FAULT, "variables", "unset it",
			     "KPROF_DISABLE is set, so nothing is traced");
	const char *share = getenv("KPROF_SHARE");
	if (share && is_between(share, 0, 0))
		findings_add(findings, VERDICT_WARNING, "variables", "unset it",
			     "KPROF_SHARE is 0, so a program's own profiler can lose records, and "
			     "kprof does not trace again after it");
	const char *tracers = getenv("KPROF_TRACE");
	if (tracers && *tracers && are_tracers(tracers) && !strstr(tracers, "gpu"))
		findings_add(findings, VERDICT_WARNING, "variables", "add gpu to it, or unset it",
			     "KPROF_TRACE is '%s', so no kernels are traced", tracers);
	if (findings->counts[VERDICT_WARNING] + findings->counts[VERDICT_FAULT] == before)
		findings_add(findings, VERDICT_OK, "variables", NULL,
			     "no KPROF_ variable is wrong");
}

static void check_injection(struct findings *findings, const char *library, const char *variable,
			    const char *loader, enum verdict if_unset)
{
	char advice[PATH_MAX + 128];
	snprintf(advice, sizeof(advice), "export %s=%s", variable, library);
	const char *path = getenv(variable);
	if (!path || !*path)
		findings_add(findings, if_unset, "injection",
			     if_unset == VERDICT_OK ? NULL : advice,
			     "%s is not set, so %s is traced only under 'kprofctl run'", variable,
			     loader);
	else if (!variables_is_library(path))
		findings_add(findings, VERDICT_FAULT, "injection", advice,
			     "%s names another tool, %s", variable, path);
	else if (strchr(path, '/') && access(path, R_OK) < 0)
		findings_add(findings, VERDICT_FAULT, "injection", advice, "%s is %s: %s", variable,
			     path, strerror(errno));
	else if (path[0] != '/')
		findings_add(findings, VERDICT_WARNING, "injection", advice,
			     "%s is not an absolute path, so programs may not find %s", variable,
			     path);
	else
		findings_add(findings, VERDICT_OK, "injection", NULL, "%s will load %s", loader,
			     path);
}

void check_variables(struct findings *findings)
{
	char library[PATH_MAX];
	int rc = installation_find(INSTALLED_LIBRARY, library);
	if (rc < 0)
		findings_add(findings, VERDICT_FAULT, "library", "reinstall kprof",
			     "cannot find %s: %s", library, strerror(-rc));
	else
		findings_add(findings, VERDICT_OK, "library", NULL, "found %s", library);
	check_injection(findings, library, INJECTION_VARIABLE, "CUDA", VERDICT_WARNING);
	check_injection(findings, library, NVTX_INJECTION_VARIABLE, "NVTX", VERDICT_OK);
	check_settings(findings);
}
