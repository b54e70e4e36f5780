/* For each line of input, prints its class, short name, base name and full name, with tabs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/names/demangle.h"
#include "daemon/names/kernel_class.h"
#include "daemon/names/short_name.h"

static int describe(const char *raw)
{
	char *demangled;
	if (demangle(raw, &demangled) < 0)
		return EXIT_FAILURE;
	const char *name = demangled ? demangled : raw;
	char *brief = short_name(name), *base = base_name(name);
	int status = brief && base ? EXIT_SUCCESS : EXIT_FAILURE;
	if (status == EXIT_SUCCESS)
		printf("%s\t%s\t%s\t%s\n", kernel_class_name(kernel_class_of(NULL, name)), brief,
		       base, name);
	free(base);
	free(brief);
	free(demangled);
	return status;
}

int main(void)
{
	char *line = NULL;
	size_t capacity = 0;
	int status = EXIT_SUCCESS;
	while (status == EXIT_SUCCESS && getline(&line, &capacity, stdin) >= 0) {
		line[strcspn(line, "\n")] = '\0';
		status = describe(line);
	}
	free(line);
	return status;
}
