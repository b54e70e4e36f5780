/* The keys of `query --by` in a statement on rollups. A set of keys is a mask of GROUP_BITs. */
#pragma once

#include "daemon/fleet/reading/reading.h"
#include "daemon/query/statistics/groups.h"

/* The values of the keys in one row. Its texts belong to the answer's catalog. */
struct row_keys {
	uint64_t kernel;
	char *class_name;
	Kprof__Source identity;
	struct job job;
	struct group_values values;
};

#define ROW_KEYS_NONE ((struct row_keys){.identity = KPROF__SOURCE__INIT})

/* It owns the GPUs that rows refer to, so release it after the groups. */
struct key_reader {
	struct reading *reading;
	struct row_gpu *gpus;
};

/* Returns false for a key that needs single records. The functions below take only the others. */
bool group_key_is_in_fleet(enum group_key key);
/* Selects the columns that group_keys_take reads. */
void group_keys_select(struct reading *reading, unsigned keys);
/* Selects all of GROUPS_OF_SOURCES from each selected source, which completes the statement. */
void group_keys_select_of_sources(struct reading *reading);
/* Appends what must follow the FROM clause for these keys, which may be nothing. */
void group_keys_add_join(struct reading *reading, unsigned keys);
/* Appends GROUP BY with the expressions `first`, which may be NULL, and then with the keys. */
void group_keys_add_group_by(struct buffer *sql, const char *first, unsigned keys);
/* Reads the values of these keys into *read, and leaves its others as they are. */
int group_keys_take(struct key_reader *reader, struct result *row, unsigned keys,
		    struct row_keys *read);
void key_reader_release(struct key_reader *reader);
