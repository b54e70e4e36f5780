/*
 * A map from numbers to pointers, in one array. The fold looks up each name of each block, in
 * memory that has left the cache since the last block. With uthash's chains that took several
 * misses each.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct id_slot {
	uint64_t id;
	/* It is NULL in a free slot. */
	void *value;
};

/* All zeros is an empty one. The capacity is a power of two, and at least twice the count. */
struct id_map {
	struct id_slot *slots;
	size_t capacity;
	size_t count;
};

/* Returns the id's slot, or else the free one where it belongs. The map must have slots. */
static inline struct id_slot *id_map_slot(const struct id_map *map, uint64_t id)
{
	size_t at = id * UINT64_C(0x9e3779b97f4a7c15) >> (64 - __builtin_ctzll(map->capacity));
	while (map->slots[at].value && map->slots[at].id != id)
		at = (at + 1) & (map->capacity - 1);
	return &map->slots[at];
}

/* Returns the id's value, or NULL. */
static inline void *id_map_find(const struct id_map *map, uint64_t id)
{
	return map->count ? id_map_slot(map, id)->value : NULL;
}

/* Adds an id that is not in the map yet. Returns 0 or -ENOMEM. */
int id_map_add(struct id_map *map, uint64_t id, void *value);
/* Empties the map, and passes each value to `release`, unless that is NULL. */
void id_map_release(struct id_map *map, void (*release)(void *value));
