/*
 * Writes kprofctl's man page and shell completions at build time:
 *
 *     write_manual MAN_PAGE BASH_COMPLETION ZSH_COMPLETION
 */
#include <err.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "tools/manual/manual.h"

int main(int argc, char **argv)
{
	void (*const printers[])(FILE * out) = {man_page_write, completion_write_bash,
						completion_write_zsh};
	if (argc != 1 + ARRAY_LENGTH(printers))
		errx(2, "name the man page, the file for bash and the file for zsh");
	for (size_t i = 0; i < ARRAY_LENGTH(printers); i++) {
		FILE *out = fopen(argv[1 + i], "w");
		if (out)
			printers[i](out);
		if (!out || ferror(out) || fclose(out) != 0)
			err(EXIT_FAILURE, "cannot write %s", argv[1 + i]);
	}
	return EXIT_SUCCESS;
}
