/* Grows and frees maps from numbers to pointers. */
#include "daemon/store/fold/id_map.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_CAPACITY 8

static int grow(struct id_map *map)
{
	size_t capacity = map->capacity ? 2 * map->capacity : FIRST_CAPACITY;
	struct id_map larger = {calloc(capacity, sizeof(struct id_slot)), capacity, map->count};
	if (!larger.slots)
		return -ENOMEM;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*id_map_slot(&larger, map->slots[i].id) = map->slots[i];
	free(map->slots);
	*map = larger;
	return 0;
}

int id_map_add(struct id_map *map, uint64_t id, void *value)
{
	if (2 * (map->count + 1) > map->capacity && grow(map) < 0)
		return -ENOMEM;
	*id_map_slot(map, id) = (struct id_slot){id, value};
	map->count++;
	return 0;
}

void id_map_release(struct id_map *map, void (*release)(void *value))
{
	for (size_t i = 0; release && i < map->capacity; i++)
		if (map->slots[i].value)
			release(map->slots[i].value);
	free(map->slots);
	*map = (struct id_map){0};
}
