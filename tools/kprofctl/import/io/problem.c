#include "tools/kprofctl/import/io/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

int problem_set(struct problem *problem, int rc, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(problem->text, sizeof(problem->text), format, arguments);
	va_end(arguments);
	problem->foreign = problem->nsys_report = false;
	return rc;
}

int problem_set_foreign(struct problem *problem, const char *cause)
{
	problem_set(problem, 0, "not a PyTorch trace or an Nsight Systems export: %s", cause);
	problem->foreign = true;
	return -EBADMSG;
}
