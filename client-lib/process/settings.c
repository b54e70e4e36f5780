/* Parses the KPROF_* variables that say what is recorded, and where and how often it is sent. */
#include "client-lib/process/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client-lib/base/log.h"
#include "proto/model/records.h"
#include "proto/util/text.h"
#include "proto/wire/sockets.h"

static const char *const family_words[FAMILY_TRACED_COUNT] = {
	[FAMILY_GPU] = "gpu",
	[FAMILY_RANGE] = "host",
	[FAMILY_LAUNCH] = "launch",
};

static bool is_switched_on(const char *name)
{
	const char *value = settings_variable(name);
	return value && strcmp(value, "0") != 0;
}

static unsigned family_bit(const char *word, size_t length)
{
	for (int family = 0; family < FAMILY_TRACED_COUNT; family++)
		if (strlen(family_words[family]) == length &&
		    strncmp(word, family_words[family], length) == 0)
			return TRACE_BIT(family);
	log_line("KPROF_TRACE: ignoring '%.*s', which is not gpu, host or launch", (int)length,
		 word);
	return 0;
}

/* With no usable word the default holds, so that a typing mistake does not end all tracing. */
static unsigned traced_families(const char *list)
{
	unsigned traced = 0;
	while (list && *(list += strspn(list, ", "))) {
		size_t length = strcspn(list, ", ");
		traced |= family_bit(list, length);
		list += length;
	}
	/* Launch calls say nothing by themselves. */
	if (!(traced & ~TRACE_BIT(FAMILY_LAUNCH)))
		return traced | TRACE_BIT(FAMILY_GPU) | TRACE_BIT(FAMILY_RANGE);
	return traced & TRACE_BIT(FAMILY_LAUNCH) ? traced | TRACE_BIT(FAMILY_GPU) : traced;
}

uint32_t settings_number(const char *name, uint32_t least, uint32_t most, uint32_t usual)
{
	const char *text = settings_variable(name);
	uint64_t number;
	if (text && text_parse_unsigned(text, most, &number) == 0 && number >= least)
		return (uint32_t)number;
	if (text)
		log_line("%s: ignoring '%s', which is not a whole number from %u to %u", name, text,
			 least, most);
	return usual;
}

static void make_absolute(const char *dir, char path[PATH_MAX])
{
	size_t length = *dir != '/' && getcwd(path, PATH_MAX) ? strlen(path) : 0;
	snprintf(path + length, PATH_MAX - length, "%s%s", length ? "/" : "", dir);
}

void settings_load(struct settings *settings, const struct options *chosen)
{
	log_switch(is_switched_on("KPROF_LOG"));
	settings->traced = is_switched_on("KPROF_DISABLE")
				   ? 0
				   : traced_families(settings_variable("KPROF_TRACE"));
	settings->level = settings_number("KPROF_LEVEL", 0, UINT32_MAX, SETTINGS_LEVEL);

	struct options *options = &settings->options;
	options->flush_interval_ms =
		chosen->flush_interval_ms
			? chosen->flush_interval_ms
			: settings_number(TUNING_FLUSH_VARIABLE, TUNING_MIN_FLUSH_MS,
					  TUNING_MAX_FLUSH_MS, SETTINGS_FLUSH_INTERVAL_MS);
	options->buffer_bytes = chosen->buffer_bytes ? chosen->buffer_bytes : SETTINGS_BUFFER_BYTES;
	make_absolute(*chosen->dir ? chosen->dir : sockets_dir(), options->dir);
}
