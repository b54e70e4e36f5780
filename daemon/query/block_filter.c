#include "daemon/query/select/block_filter.h"

#include <errno.h>

static bool wants_family(const struct selection *selection, enum family family)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (selection->kinds & 1U << kind && kind_family(kind) == family)
			return true;
	return false;
}

int picking_read(struct answer *answer, const struct block_row *row, struct block *block)
{
	int rc = snapshot_read_block(answer->snapshot, row->id, block);
	if (rc != -EBADMSG)
		return rc;
	coverage_note(&answer->coverage, CAVEAT_DAMAGED_BLOCK, 1,
		      (struct window){row->first_ns, row->last_ns + 1});
	block_release(block);
	*block = (struct block){0};
	return 0;
}

static int pick_rows(struct catalog *catalog, struct window window, struct picked *picked)
{
	const struct records *records = &picked->block.records;
	uint64_t ordinal = VALUE_UNKNOWN;
	const struct known_device *device = NULL;
	for (uint32_t row = 0; row < records->count; row++) {
		uint64_t start_ns = records->columns[COLUMN_START][row];
		if (!picked->names[picked_shape(picked, row)->name]->selected ||
		    !window_holds(window, start_ns) ||
		    !known_source_holds(picked->source, start_ns))
			continue;
		if (ordinal != records_value(records, COLUMN_DEVICE, row)) {
			ordinal = records_value(records, COLUMN_DEVICE, row);
			int rc = catalog_device(catalog, picked->source, ordinal, &device);
			if (rc < 0)
				return rc;
		}
		if (catalog_device_selected(catalog, device))
			picked->rows[picked->count++] = row;
	}
	return 0;
}

int picking_pick(struct answer *answer, const struct block_row *row, struct window window,
		 struct picked *picked)
{
	*picked = (struct picked){.family = row->family};
	if (!wants_family(&answer->selection, row->family))
		return 0;
	int rc = catalog_source(&answer->catalog, row->source, &picked->source);
	if (rc < 0 ||
	    !known_source_touches(picked->source, (struct window){row->first_ns, row->last_ns + 1}))
		return rc;
	struct block *block = &picked->block;
	rc = picking_read(answer, row, block);
	if (rc < 0 || block->records.count == 0)
		return rc;

	picked->names = calloc(block->name_count, sizeof(struct known_name *));
	picked->rows = reallocarray(NULL, block->records.count, sizeof(*picked->rows));
	rc = picked->names && picked->rows ? 0 : -ENOMEM;
	for (size_t i = 0; rc == 0 && i < block->name_count; i++)
		rc = catalog_name(&answer->catalog, block->names[i].id, &picked->names[i]);
	return rc == 0 ? pick_rows(&answer->catalog, window, picked) : rc;
}

void picked_release(struct picked *picked)
{
	block_release(&picked->block);
	free(picked->names);
	free(picked->rows);
}

struct gone_search {
	struct answer *answer;
	struct window window;
};

static int note_if_gone(void *context, const struct period *hour)
{
	const struct gone_search *search = context;
	struct window gone = window_overlap(window_overlap(hour->occupied, search->window),
					    (struct window){0, hour->blocks_gone_ns});
	if (window_is_empty(gone))
		return 0;
	struct known_source *source;
	int rc = catalog_source(&search->answer->catalog, hour->source, &source);
	if (rc == 0 && known_source_touches(source, gone))
		coverage_note(&search->answer->coverage, CAVEAT_RECORDS_GONE, 1, gone);
	return rc;
}

int picking_note_gone(struct answer *answer, struct window window)
{
	struct gone_search search = {answer, window};
	return snapshot_each_hour(answer->snapshot, SNAPSHOT_ANY, window, note_if_gone, &search);
}
