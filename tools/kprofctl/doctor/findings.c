/* Prints each finding of `doctor`, and counts the faults and warnings. */
#include "tools/kprofctl/doctor/findings.h"

#include <stdarg.h>

#include "proto/util/array.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

static const char *const verdict_names[VERDICT_COUNT] = {
	[VERDICT_OK] = "ok",
	[VERDICT_WARNING] = "warning",
	[VERDICT_FAULT] = "fault",
};

static const struct output_column columns[] = {
	{"check", .type = CELL_TEXT},
	{"result", .type = CELL_TEXT},
	{"detail", .type = CELL_TEXT},
	{"advice", .type = CELL_TEXT},
};

void findings_start(struct findings *findings, enum format format)
{
	*findings = (struct findings){0};
	output_start(&findings->output, format, stdout, columns, ARRAY_LENGTH(columns));
}

void findings_add(struct findings *findings, enum verdict verdict, const char *check,
		  const char *advice, const char *format, ...)
{
	char detail[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);

	struct output *output = &findings->output;
	const char *result = verdict_names[verdict];
	findings->counts[verdict]++;
	/* A table would cut the sentences short. */
	if (output->format != FORMAT_TABLE)
		output_row(output, (struct cell[]){cell_text(check), cell_text(result),
						   cell_text(detail), cell_text(advice)});
	output_remark(output, "[%s] %s: %s.%s%s", result, check, detail, advice ? " Advice: " : "",
		      advice ? advice : "");
}

int findings_finish(struct findings *findings)
{
	size_t faults = findings->counts[VERDICT_FAULT];
	output_remark(&findings->output, "Total: %s, %s.", units_counted(faults, "fault").text,
		      units_counted(findings->counts[VERDICT_WARNING], "warning").text);
	int status = output_finish(&findings->output, NULL);
	output_release(&findings->output);
	return faults > 0 ? STATUS_FAILED : status;
}
