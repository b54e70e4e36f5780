/* Checks --job, --rank and --label, and sets the variables that the library and CUDA read. */
#include "tools/kprofctl/run/variables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/limits.h"
#include "tools/kprofctl/client/installation.h"
#include "tools/kprofctl/output/report.h"

static int check_label(const char *label)
{
	size_t key_bytes = strcspn(label, "=");
	if (key_bytes == 0 || !label[key_bytes] || strchr(label, ','))
		return report_usage("--label: '%s' is not one KEY=VALUE without commas", label);
	if (key_bytes > LIMIT_TEXT_BYTES || strlen(label + key_bytes + 1) > LIMIT_TEXT_BYTES)
		return report_usage("--label: a key or value holds at most %u bytes",
				    LIMIT_TEXT_BYTES);
	return STATUS_OK;
}

int variables_check(const struct identity *identity)
{
	uint64_t rank;
	if (identity->job && (!*identity->job || strlen(identity->job) > LIMIT_TEXT_BYTES))
		return report_usage("--job needs a name of 1 to %u bytes", LIMIT_TEXT_BYTES);
	if (identity->rank && text_parse_unsigned(identity->rank, UINT32_MAX, &rank) < 0)
		return report_usage("--rank: '%s' is not a number from 0 to %u", identity->rank,
				    UINT32_MAX);
	if (identity->label_count > LIMIT_LABELS)
		return report_usage("--label: there can be at most %u", LIMIT_LABELS - 1);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < identity->label_count; i++)
		status = check_label(identity->labels[i]);
	return status;
}

/* Appends the label at the start of `text`, unless the list has its key already. */
static void append_if_new(struct buffer *list, const char *text)
{
	size_t length = strcspn(text, ",");
	size_t key_bytes = strcspn(text, "=,");
	for (const char *old = text_finish(list); *old; old += *old == ',') {
		if (strncmp(old, text, key_bytes) == 0 && old[key_bytes] == '=')
			return;
		old += strcspn(old, ",");
	}
	text_append(list, list->length && length ? "," : "");
	buffer_append(list, text, length);
}

/* Sets KPROF_LABELS. The flags' labels come first, since the library limits their number. */
static int set_labels(const struct identity *identity)
{
	struct buffer list = {0};
	for (size_t i = identity->label_count; i > 0; i--)
		append_if_new(&list, identity->labels[i - 1]);
	for (const char *rest = getenv("KPROF_LABELS"); rest && *rest; rest += strspn(rest, ", ")) {
		append_if_new(&list, rest);
		rest += strcspn(rest, ",");
	}
	const char *text = text_finish(&list);
	int rc = list.failed || setenv("KPROF_LABELS", text, 1) < 0 ? -ENOMEM : 0;
	buffer_release(&list);
	return rc;
}

static int set_if_given(const char *name, const char *value)
{
	return value && setenv(name, value, 1) < 0 ? -errno : 0;
}

static int set_injection(const char *variable, const char *traced, const char *library)
{
	const char *old = getenv(variable);
	if (!old || !*old || variables_is_library(old))
		return set_if_given(variable, library);
	report_note("%s is another tool's (%s), so %s will not be traced", variable, old, traced);
	return 0;
}

static int set_injections(void)
{
	char library[PATH_MAX];
	int rc = installation_find(INSTALLED_LIBRARY, library);
	if (rc < 0) {
		report_note("cannot find %s: %s; CUDA kernels will not be traced", library,
			    strerror(-rc));
		return 0;
	}
	rc = set_injection(INJECTION_VARIABLE, "CUDA kernels", library);
	return rc < 0 ? rc : set_injection(NVTX_INJECTION_VARIABLE, "NVTX ranges", library);
}

int variables_set(const struct identity *identity, const char *dir)
{
	if (set_if_given("KPROF_DIR", dir) < 0 || set_if_given("KPROF_JOB", identity->job) < 0 ||
	    set_if_given("KPROF_RANK", identity->rank) < 0 || set_labels(identity) < 0)
		return -ENOMEM;
	return set_injections();
}

bool variables_is_library(const char *path)
{
	return strncmp(basename(path), "libkprof.so", strlen("libkprof.so")) == 0;
}

bool variables_disable_tracing(void)
{
	const char *value = getenv("KPROF_DISABLE");
	return value && *value && strcmp(value, "0") != 0;
}
