/* Turns the names of blocks into the labels of a list of records. */
#include "daemon/store/steps/gpu_reader.h"

#include <errno.h>
#include <stdlib.h>

/* This is roughly what a name takes in the list and in the table. */
#define NAME_BYTES 64

void gpu_reader_forget(struct gpu_reader *reader)
{
	id_map_release(&reader->labels, NULL);
	record_list_clear(&reader->list);
	*reader = (struct gpu_reader){.list = reader->list};
}

void gpu_reader_release(struct gpu_reader *reader)
{
	gpu_reader_forget(reader);
	record_list_release(&reader->list);
}

size_t gpu_reader_bytes(const struct gpu_reader *reader)
{
	const struct record_list *list = &reader->list;
	return list->used * GPU_RECORD_BYTES + list->spare_capacity * sizeof(*list->spare) +
	       list->name_count * NAME_BYTES;
}

static int find_label(struct gpu_reader *reader, struct store *store,
		      struct name_meanings *meanings, const struct block_name *name,
		      uint32_t *label)
{
	size_t held = (uintptr_t)id_map_find(&reader->labels, (uint64_t)name->id);
	if (held) {
		*label = (uint32_t)(held - 1);
		return 0;
	}
	if (record_list_add_name(&reader->list, name_meanings_get(meanings, store, name).name,
				 label) < 0)
		return -ENOMEM;
	return id_map_add(&reader->labels, (uint64_t)name->id,
			  (void *)((uintptr_t)*label + 1)); // NOLINT(performance-no-int-to-ptr)
}

int gpu_reader_add(struct gpu_reader *reader, struct store *store, struct name_meanings *meanings,
		   const struct block *block)
{
	uint32_t *of_name = calloc(block->name_count + block->shape_count, sizeof(*of_name));
	if (!of_name)
		return -ENOMEM;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < block->name_count; i++)
		rc = find_label(reader, store, meanings, &block->names[i], &of_name[i]);
	uint32_t *of_shape = &of_name[block->name_count];
	for (size_t i = 0; i < block->shape_count; i++)
		of_shape[i] = of_name[block->shapes[i].name];
	if (rc == 0)
		rc = record_list_add(&reader->list, &block->records, of_shape);
	free(of_name);
	return rc;
}
