/* Looks up each source's CUPTI warnings, and merges equal ones across sources. */
#include "tools/kprofctl/views/source_warnings.h"

#include <string.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/units.h"

#define MAX_SUMMARISED 8

size_t source_warnings_list(const Kprof__Versions *versions,
			    struct source_warning warnings[SOURCE_MAX_WARNINGS])
{
	size_t count = 0;
	if (!versions)
		return 0;
	if (versions->unshared_reason)
		warnings[count++] = (struct source_warning){
			.effect = versions->unshared_reason,
			.advice = "this matters only if the job runs a profiler of its own",
		};
	for (size_t i = 0; versions->has_cupti_api && i < CUPTI_FAULT_COUNT; i++) {
		const struct cupti_fault *fault = &cupti_faults[i];
		if (cupti_fault_applies(fault, versions->cupti_api))
			warnings[count++] =
				(struct source_warning){fault->effect, fault->advice,
							cupti_release_of(versions->cupti_api)};
	}
	return count;
}

void source_warning_describe(struct buffer *out, const struct source_warning *warning)
{
	if (*warning->release.text)
		text_append_format(out, "with CUPTI %s, ", warning->release.text);
	size_t length = strlen(warning->effect);
	if (length && warning->effect[length - 1] == '.')
		length--;
	buffer_append(out, warning->effect, length);
}

/* Counts the sources that have the same warning. */
struct tally {
	struct source_warning warning;
	const Kprof__Source *first;
	size_t sources;
	bool several_releases;
};

struct tallies {
	struct tally items[MAX_SUMMARISED];
	size_t count;
	bool overflowed;
};

static void count_warning(struct tallies *tallies, const Kprof__Source *source,
			  const struct source_warning *warning)
{
	size_t i = 0;
	while (i < tallies->count && strcmp(tallies->items[i].warning.effect, warning->effect) != 0)
		i++;
	if (i == MAX_SUMMARISED) {
		tallies->overflowed = true;
		return;
	}
	struct tally *tally = &tallies->items[i];
	if (i == tallies->count) {
		*tally = (struct tally){.warning = *warning, .first = source};
		tallies->count++;
	}
	tally->sources++;
	if (strcmp(tally->warning.release.text, warning->release.text) != 0)
		tally->several_releases = true;
}

static void describe_tally(struct buffer *out, const struct tally *tally)
{
	struct source_warning warning = tally->warning;
	source_describe_identity(out, tally->first);
	if (tally->sources > 1)
		text_append_format(out, " and %s",
				   units_counted(tally->sources - 1, "more source").text);
	text_append(out, ": ");
	if (tally->several_releases) {
		text_append(out, "with their releases of CUPTI, ");
		*warning.release.text = '\0';
	}
	source_warning_describe(out, &warning);
}

void source_warnings_summarise(const struct sources *sources, size_t count,
			       source_warning_visitor *visit, void *context)
{
	struct tallies tallies = {0};
	for (size_t i = 0; i < count; i++) {
		const Kprof__Source *source = sources->items[i]->source;
		struct source_warning warnings[SOURCE_MAX_WARNINGS];
		size_t warning_count = source_warnings_list(source->versions, warnings);
		for (size_t j = 0; j < warning_count; j++)
			count_warning(&tallies, source, &warnings[j]);
	}

	struct buffer text = {0};
	for (size_t i = 0; i < tallies.count; i++) {
		buffer_clear(&text);
		describe_tally(&text, &tallies.items[i]);
		visit(text_finish(&text), tallies.items[i].warning.advice, context);
	}
	buffer_release(&text);
	if (tallies.overflowed)
		visit("there are more warnings", "see 'kprofctl status --format json'", context);
}
