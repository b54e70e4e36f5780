/* Picks the most likely reason for an empty answer from its filters and its coverage. */
#include "tools/kprofctl/views/no_match.h"

#include <stdbool.h>
#include <string.h>

#include "proto/util/text.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

#define TIME_FORMAT "%F %T"

static bool find_time(const struct filter_list *filters, enum filter_key key, uint64_t *instant_ns)
{
	const char *value = filter_list_value(filters, key);
	return value && text_parse_unsigned(value, UINT64_MAX, instant_ns) == 0;
}

/* Returns what the answer lacks because it is no longer kept, or NULL. */
static const char *find_expired(const Kprof__Coverage *coverage)
{
	if (caveats_contain(coverage, "expired"))
		return "statistics";
	return caveats_contain(coverage, "records_gone") ? "single records" : NULL;
}

void no_match_hint(const struct filter_list *filters, const Kprof__Coverage *coverage)
{
	const char *expired = find_expired(coverage);
	const char *pattern = filter_list_value(filters, FILTER_KERNEL);
	uint64_t since_ns;
	uint64_t until_ns;
	bool has_since = find_time(filters, FILTER_SINCE, &since_ns);
	const char *kind = filter_list_value(filters, FILTER_KIND);
	const char *rank = filter_list_value(filters, FILTER_RANK);
	bool ranges = kind && strcmp(kind, "range") == 0;
	if (has_since && find_time(filters, FILTER_UNTIL, &until_ns) && since_ns >= until_ns)
		report_note("nothing matches: --since (%s) is not before --until (%s)",
			    units_local(since_ns, TIME_FORMAT, 0).text,
			    units_local(until_ns, TIME_FORMAT, 0).text);
	else if (expired)
		report_note(
			"nothing matches among the %s that are still kept, and older ones have expired; 'kprofctl status' shows what is stored",
			expired);
	else if (ranges && pattern)
		report_note("no range matches '%.200s'%s; 'kprofctl ranges' lists them all",
			    pattern, filters->count > 2 ? " and the other filters" : "");
	else if (ranges && filters->count == 1)
		report_note("no ranges are stored; they come from NVTX, the C API and imports");
	else if (pattern)
		report_note("no kernel matches '%.200s'%s; 'kprofctl query' lists them all, and "
			    "copies need --kind memcpy",
			    pattern, filters->count > 1 ? " and the other filters" : "");
	else if (has_since)
		report_note("nothing matches since %s; 'kprofctl status' shows what is stored",
			    units_local(since_ns, TIME_FORMAT, 0).text);
	else if (rank && strcmp(rank, "0") == 0)
		report_note(
			"nothing matches the filters; 'kprofctl status' shows what is stored. A "
			"process that a batch script starts without srun has no rank: leave out "
			"--rank, or set KPROF_RANK");
	else if (filters->count > 0)
		report_note("nothing matches the filters; 'kprofctl status' shows what is stored");
	else
		report_note("no kernels are stored; 'kprofctl status' shows who is reporting");
}
