/* The fleet's names, as entries of the answer's catalog. Their ids are the tables' `kernel`. */
#pragma once

#include "daemon/fleet/reading/reading.h"

/* A statement has at most this many keys, because ClickHouse limits it to 256 KiB. */
#define NAMES_PER_STATEMENT 4096

/* Appends the keys of the names that the patterns select, as uint64_t. */
int names_match(struct reading *reading, struct buffer *keys);
/* Makes sure that the catalog has the name. A new one's key is appended to `unread`. */
int names_want(struct reading *reading, uint64_t key, struct buffer *unread);
/* Reads the texts of the names whose keys names_want has put in `unread`. */
int names_read(struct reading *reading, const struct buffer *unread);
/* Returns the catalog's entry for a key, or NULL if it has none. */
struct known_name *names_find(const struct reading *reading, uint64_t key);

/* Takes up to NAMES_PER_STATEMENT keys, and appends the condition that `kernel` is one of them. */
void names_add_next(struct buffer *sql, struct cursor *keys);
