/* The fleet's names, as entries of the answer's catalog. Their ids are the tables' `kernel`. */
#pragma once

#include "daemon/fleet/query/reading.h"

/* So many keys go into one statement, which ClickHouse limits to 256 KiB. */
#define NAMES_PER_STATEMENT 4096

/* Appends the keys of the names that the patterns select, as uint64_t. */
int names_match(struct reading *reading, struct buffer *keys);
/* Makes an entry, and appends its key to `unread` if it is a new one. */
int names_want(struct reading *reading, uint64_t key, struct buffer *unread);
/* Gives those entries their texts. */
int names_read(struct reading *reading, const struct buffer *unread);
/* NULL if there is no entry. */
struct known_name *names_find(const struct reading *reading, uint64_t key);

/* A condition with the next keys of a list, which it takes from there. */
void names_add_next(struct buffer *sql, struct cursor *keys);
