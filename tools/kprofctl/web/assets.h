/* The files of the page, which are part of the program. */
#pragma once

struct asset {
	const char *path;
	const char *type;
	const char *start;
	const char *end;
};

/* What is served at that path, or NULL. The page itself is at "/". */
const struct asset *assets_find(const char *path);
