/* Adds up the time of kernels whose class is not known, and words the warning. */
#include "tools/kprofctl/client/unknown_class.h"

#include <string.h>

#include "tools/kprofctl/output/report.h"

/* Real traces of known models have a few percent. */
#define WARNING_PERCENT 10

static int fetch(const struct session *session, const struct filter_list *filters, bool only_totals,
		 struct answer *kernels)
{
	Kprof__QueryRequest query = KPROF__QUERY_REQUEST__INIT;
	query.has_no_histograms = query.no_histograms = only_totals;
	query.has_only_durations = query.only_durations = only_totals;
	query.has_no_coverage = query.no_coverage = only_totals;
	query.has_no_extremes = query.no_extremes = only_totals;
	query.n_by = 1;
	query.by = (char *[]){"kernel"};
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_QUERY;
	request.query = &query;
	return answer_fetch(session, &request, filters, kernels);
}

int unknown_class_fetch(const struct session *session, const struct filter_list *filters,
			struct answer *kernels)
{
	/* The fleet is much faster at totals alone, but a daemon of 0.1.0 refuses that request. */
	struct session trying = *session;
	trying.has_fallback = session->fleet;
	int status = fetch(&trying, filters, session->fleet, kernels);
	if (status != STATUS_UNKNOWN_REQUEST)
		return status;
	answer_release(kernels);
	return fetch(session, filters, false, kernels);
}

/* Groups come in no fixed sequence, so the id settles a tie. */
static bool is_largest(const struct class_times *times, const Kprof__Kernel *kernel,
		       uint64_t total_ns)
{
	if (!times->largest_unknown)
		return true;
	if (total_ns != times->largest_ns)
		return total_ns > times->largest_ns;
	return kernel->id < times->largest_unknown->id;
}

void class_times_add(struct class_times *times, const Kprof__Kernel *kernel, uint64_t total_ns)
{
	if (!kernel || strcmp(kernel->kind, "kernel") != 0)
		return;
	times->all_ns += (double)total_ns;
	if (!kernel->class_unknown)
		return;
	times->unknown_ns += (double)total_ns;
	if (is_largest(times, kernel, total_ns)) {
		times->largest_unknown = kernel;
		times->largest_ns = total_ns;
	}
}

void class_times_warn(struct caveat_list *caveats, const struct class_times *times,
		      const char *treatment)
{
	if (times->largest_unknown && 100 * times->unknown_ns > WARNING_PERCENT * times->all_ns)
		caveat_list_add(
			caveats, "unknown_class",
			"%.0f%% of kernel time is of unknown class and %s, such as that of %s: "
			"set class_communication, class_gemm and the like in kprofd.conf.",
			100 * times->unknown_ns / times->all_ns, treatment,
			times->largest_unknown->short_name);
}

void unknown_class_warn(struct caveat_list *caveats, const struct answer *kernels,
			const char *treatment)
{
	struct class_times times = {0};
	for (size_t i = 0; i < kernels->count; i++) {
		for (size_t j = 0; j < kernels->replies[i]->n_groups; j++) {
			const Kprof__Group *group = kernels->replies[i]->groups[j];
			class_times_add(&times, group->kernel, group->statistics->total_ns);
		}
	}
	class_times_warn(caveats, &times, treatment);
}
