/*
 * The values that a group has for the keys of proto/model/group_keys.h. Texts are interned in the
 * catalog, so each value is one word, and a list of them compares as bytes. A set of keys is a
 * number with the GROUP_BIT of each.
 */
#pragma once

#include "daemon/query/select/catalog.h"
#include "proto/model/group_keys.h"

#define GROUPS_OF_RANGES (GROUP_BIT(GROUP_RANGE) | GROUP_BIT(GROUP_OUTER_RANGE))
/* These keys depend on a record's source alone. */
#define GROUPS_OF_SOURCES                                                            \
	(GROUP_BIT(GROUP_JOB) | GROUP_BIT(GROUP_NAMESPACE) | GROUP_BIT(GROUP_HOST) | \
	 GROUP_BIT(GROUP_RANK) | GROUP_BIT(GROUP_PID) | GROUP_BIT(GROUP_USER))

/* These do not depend on it. Any other key is taken to, which is safe for a new one. */
#define GROUPS_OF_RECORDS                                                            \
	(GROUP_BIT(GROUP_KERNEL) | GROUP_BIT(GROUP_BASE) | GROUP_BIT(GROUP_CLASS) |  \
	 GROUP_BIT(GROUP_SHAPE) | GROUP_BIT(GROUP_STREAM) | GROUP_BIT(GROUP_GRAPH) | \
	 GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR))

/* Packed groups have these apart from their other keys. */
#define GROUPS_OF_WORK (GROUP_BIT(GROUP_KERNEL) | GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR))

/*
 * What is known of a record, or of all records of a rollup. A field that is not known is NULL or
 * VALUE_UNKNOWN.
 */
struct group_values {
	/* This may be NULL only if groups_split says so, and the coverage has counted it. */
	struct known_source *source;
	struct known_name *name;
	const struct known_device *device;
	const struct shape *shape;
	uint64_t stream;
	uint64_t graph;
	const struct known_name *range;
	uint64_t minute_ns;
	uint64_t hour_ns;
};

/* A key's value is an address in the catalog, or a number. It is all zeros if it is not known. */
union key_value {
	const void *address;
	uint64_t number_plus_1;
};

/* This tells a group from all others. */
struct key_values {
	unsigned keys;
	/* There is a value for each of the keys, in their order. */
	const union key_value *values;
	/* With the key "job", this is the group's job. */
	const struct job *job;
};

/* Fills in a value for each of the keys. Returns their number, or a negative errno. */
int key_values_take(struct catalog *catalog, unsigned keys, const struct group_values *facts,
		    union key_value values[GROUP_KEY_COUNT]);
/* Returns 1 if the keys do not tell the sources of the two apart, 0 if they do, or an error. */
int key_values_join_sources(struct catalog *catalog, unsigned keys, const struct group_values *a,
			    const struct group_values *b);
/*
 * Returns a message with the values of those keys that are in `mask`. It borrows from the catalog,
 * and may point to *shape.
 */
Kprof__Group key_values_describe(struct key_values group, unsigned mask, Kprof__Shape *shape);
