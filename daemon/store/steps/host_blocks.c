/* Picks the launch calls, and the few records that have a role, out of a block of the host. */
#include "daemon/store/steps/host_blocks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#include "proto/util/array.h"

#define MAX_BYTES (4U << 20)
/* Each block counts as at least this much, which keeps the list short enough to search. */
#define BLOCK_BYTES 1024

static int list_events(struct store *store, struct name_meanings *meanings,
		       const struct block *block, struct host_block *out)
{
	struct name_meaning *names = calloc(block->name_count + 1, sizeof(*names));
	bool *has_role = calloc(block->shape_count + 1, sizeof(*has_role));
	int rc = names && has_role ? 0 : -ENOMEM;
	bool any = false;
	for (size_t i = 0; rc == 0 && i < block->name_count; i++)
		names[i] = name_meanings_get(meanings, store, &block->names[i]);
	for (size_t i = 0; rc == 0 && i < block->shape_count; i++)
		any |= has_role[i] = names[block->shapes[i].name].role != ROLE_NONE;
	const uint64_t *shapes = block->records.columns[COLUMN_SHAPE];
	size_t capacity = 0;
	for (size_t row = 0, count = any ? block->records.count : 0; row < count; row++) {
		if (__builtin_expect(!has_role[shapes[row]], 1))
			continue;
		if ((rc = ARRAY_RESERVE(out->events, capacity, out->event_count + 1)) < 0)
			break;
		struct extent extent = extent_of_row(&block->records, row);
		out->events[out->event_count++] = (struct host_event){
			{extent.first_ns, extent.end_ns}, names[block->shapes[shapes[row]].name]};
		out->first_ns = MIN(out->first_ns, extent.first_ns);
	}
	free(names);
	free(has_role);
	return rc;
}

struct host_block *host_block_new(struct store *store, struct name_meanings *meanings, int64_t id,
				  const struct block *block, struct time_span starts)
{
	struct host_block *out = malloc(sizeof(*out));
	int rc = -ENOMEM;
	if (out && block_family(block) == FAMILY_LAUNCH) {
		*out = (struct host_block){id, starts.from_ns, starts.until_ns, .events = NULL};
		rc = launch_calls_init(&out->calls, &block->records);
	} else if (out) {
		*out = (struct host_block){id, UINT64_MAX, starts.until_ns, .events = NULL};
		rc = list_events(store, meanings, block, out);
	}
	if (db_check(&store->db, rc) == 0)
		return out;
	host_block_free(out);
	return NULL;
}

void host_block_free(struct host_block *block)
{
	if (!block)
		return;
	free(block->events);
	free(block->calls.items);
	free(block);
}

static size_t bytes_of(const struct host_block *block)
{
	return BLOCK_BYTES + block->event_count * sizeof(*block->events) +
	       (block->calls.items ? block->calls.count * sizeof(*block->calls.items) : 0);
}

static void remove_block(struct host_blocks *list, struct host_block *block)
{
	DL_DELETE(list->items, block);
	list->bytes -= bytes_of(block);
	host_block_free(block);
}

void host_blocks_add(struct host_blocks *list, struct host_block *block)
{
	for (struct host_block *old = list->items, *next; old && list->items; old = next) {
		next = old->next;
		if (old->id == block->id || list->bytes > MAX_BYTES)
			remove_block(list, old);
	}
	DL_APPEND(list->items, block);
	list->bytes += bytes_of(block);
}

struct host_block *host_blocks_find(const struct host_blocks *list, int64_t id)
{
	struct host_block *block;
	DL_SEARCH_SCALAR(list->items, block, id, id);
	return block;
}

void host_blocks_trim(struct host_blocks *list, uint64_t from_ns, uint64_t lowest_id)
{
	for (struct host_block *block = list->items, *next; block && list->items; block = next) {
		next = block->next;
		if (block->until_ns <= from_ns) {
			remove_block(list, block);
		} else if (block->calls.items && block->calls.highest_id < lowest_id) {
			list->bytes -= block->calls.count * sizeof(*block->calls.items);
			free(block->calls.items);
			block->calls.items = NULL;
		}
	}
}

void host_blocks_release(struct host_blocks *list)
{
	while (list->items)
		remove_block(list, list->items);
}
