/* Lists CUPTI's releases and their known faults. */
#include "proto/cupti/releases.h"

#include <stdio.h>

#include "proto/util/array.h"

/* From release 13.0 on, an API version is MMmmpp. Before, it was a count. */
#define FIRST_DECIMAL_VERSION 130000

const struct cupti_fault cupti_faults[CUPTI_FAULT_COUNT] = {
	{0, 130001, "tracing can crash a long-running program that uses CUDA graphs",
	 "run such a job with CUPTI 13.0.1 (13.0.85 in pip) or later, or with KPROF_DISABLE=1"},
	{0, 130300,
	 "tracing CUDA graphs can use up CUPTI's device buffers, after which no kernel is timed",
	 "if the job uses graphs, run it with CUPTI 13.3 or later"},
	{130200, 130300, "repeated calls to CUPTI can slow the program down",
	 "if the job slows, run it with CUPTI 13.3 or later, or with KPROF_DISABLE=1"},
};

/* These numbers are from the cupti_version.h of each release. */
static const char *const counted_releases[] = {
	[18] = "12.0 or 12.1", [20] = "12.2", [21] = "12.3", [22] = "12.4", [23] = "12.5",
	[24] = "12.6",         [26] = "12.8", [27] = "12.9", [28] = "12.9",
};

bool cupti_fault_applies(const struct cupti_fault *fault, uint32_t api_version)
{
	return api_version >= fault->from_version && api_version < fault->fixed_version;
}

struct cupti_release cupti_release_of(uint32_t api_version)
{
	struct cupti_release release;
	if (api_version >= FIRST_DECIMAL_VERSION)
		snprintf(release.text, sizeof(release.text), "%u.%u.%u", api_version / 10000,
			 api_version / 100 % 100, api_version % 100);
	else if (api_version < ARRAY_LENGTH(counted_releases) && counted_releases[api_version])
		snprintf(release.text, sizeof(release.text), "%s", counted_releases[api_version]);
	else
		snprintf(release.text, sizeof(release.text), "API %u", api_version);
	return release;
}
