/* Embeds the page's files in the program. CMake generates their list. */
#include "tools/kprofctl/web/assets.h"

#include <string.h>

#include "proto/util/array.h"

/* EACH_ASSET(X) calls X(symbol, path, type, file) for each. */
#include "asset_list.h"

#define EMBED(symbol, path, type, file)                                                    \
	__asm__(".pushsection .rodata\n" #symbol "_start:\n.incbin \"" file "\"\n" #symbol \
		"_end:\n.popsection");                                                     \
	extern const char symbol##_start[] __attribute__((visibility("hidden")));          \
	extern const char symbol##_end[] __attribute__((visibility("hidden")));
#define DESCRIBE(symbol, path, type, file) {path, type, symbol##_start, symbol##_end},

EACH_ASSET(EMBED)

static const struct asset assets[] = {EACH_ASSET(DESCRIBE)};

const struct asset *assets_find(const char *path)
{
	for (size_t i = 0; i < ARRAY_LENGTH(assets); i++)
		if (strcmp(assets[i].path, path) == 0)
			return &assets[i];
	return NULL;
}
