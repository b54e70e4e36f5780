/* Defines each filter's name, type and help. */
#include "proto/model/filters.h"

#include <errno.h>
#include <string.h>

#include "proto/model/kinds.h"

static struct choices kind_choices;

/* The table below is a constant, so the help that it points to is worded before main runs. */
__attribute__((constructor)) static void list_kinds(void)
{
	kind_choices = kinds_list(KINDS_ALL, KINDS_BY_DEFAULT);
}

const struct filter_definition filter_definitions[FILTER_KEY_COUNT] = {
	[FILTER_KERNEL] = {"kernel", FILTER_TYPE_TEXT, FILTER_SCOPE_RECORD, "PATTERN",
			   "an id, a full name, or part of a name; * matches anything"},
	[FILTER_KIND] = {"kind", FILTER_TYPE_TEXT, FILTER_SCOPE_RECORD, "KIND", kind_choices.text},
	[FILTER_CLASS] = {"class", FILTER_TYPE_TEXT, FILTER_SCOPE_RECORD, "CLASS",
			  "gemm, conv, attention, communication, reduction, elementwise or other"},
	[FILTER_SINCE] = {"since", FILTER_TYPE_TIME, FILTER_SCOPE_RECORD, "TIME",
			  "started at or after: 15m, 2h, 7d, 03:12, a date, or Unix seconds"},
	[FILTER_UNTIL] = {"until", FILTER_TYPE_TIME, FILTER_SCOPE_RECORD, "TIME", "started before"},
	[FILTER_JOB] =
		{"job", FILTER_TYPE_TEXT, FILTER_SCOPE_SOURCE, "JOB",
		 "a job's name or number; under Slurm also 17_1, or 17 to read a whole array"},
	[FILTER_RANK] = {"rank", FILTER_TYPE_NUMBER, FILTER_SCOPE_SOURCE, "N", "a rank of a job"},
	[FILTER_GPU] = {"gpu", FILTER_TYPE_TEXT, FILTER_SCOPE_RECORD, "GPU",
			"a UUID, or the index that nvidia-smi shows"},
	[FILTER_HOST] = {"host", FILTER_TYPE_TEXT, FILTER_SCOPE_SOURCE, "HOST", "a host's name"},
	[FILTER_PID] = {"pid", FILTER_TYPE_NUMBER, FILTER_SCOPE_SOURCE, "PID", "a process id"},
	[FILTER_USER] = {"user", FILTER_TYPE_USER, FILTER_SCOPE_SOURCE, "USER",
			 "a user's name or uid"},
	[FILTER_LABEL] = {"label", FILTER_TYPE_LABEL, FILTER_SCOPE_SOURCE, "K=V",
			  "a label that the source carries"},
	[FILTER_SPAN] = {"span", FILTER_TYPE_NUMBER, FILTER_SCOPE_RECORD, "N",
			 "a window that the program opened and closed itself"},
	[FILTER_RANGE] = {"range", FILTER_TYPE_TEXT, FILTER_SCOPE_RECORD, "PATTERN",
			  "launched under a range, at any depth, with this in its name"},
	[FILTER_NAMESPACE] = {"namespace", FILTER_TYPE_TEXT, FILTER_SCOPE_SOURCE, "NAME",
			      "a Kubernetes namespace, or - for none"},
	[FILTER_EXACT_JOB] = {"exact-job", FILTER_TYPE_TEXT, FILTER_SCOPE_SOURCE, "JOB",
			      "like --job, but only by the job field, so never a whole array"},
};

int filter_find(const char *name)
{
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (strcmp(name, filter_definitions[key].name) == 0)
			return key;
	return -ENOENT;
}
