/* Finds the files of the page, which are embedded in the program. */
#pragma once

struct asset {
	const char *path;
	const char *type;
	const char *start;
	const char *end;
};

/* Returns the file that is served at `path`, or NULL. The page itself is at "/". */
const struct asset *assets_find(const char *path);
