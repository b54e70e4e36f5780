/*
 * Applies an answer's selection to the records of a block, and notes blocks that are damaged or
 * gone.
 */
#include "daemon/query/block_filter.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/attribution.h"

bool block_filter_wants_family(const struct selection *selection, enum family family)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (selection->kinds & 1U << kind && kind_family(kind) == family)
			return true;
	return false;
}

int block_filter_read(struct answer *answer, const struct block_row *row, struct block *block)
{
	return block_filter_read_parts(answer, row, CODEC_ALL_PARTS, block);
}

int block_filter_read_parts(struct answer *answer, const struct block_row *row, unsigned wanted,
			    struct block *block)
{
	assert(answer->has_snapshot);
	int rc = snapshot_read_parts(answer->snapshot, row->id, wanted, block);
	if (rc != -EBADMSG)
		return rc;
	coverage_note(&answer->coverage, CAVEAT_DAMAGED_BLOCK, 1,
		      (struct window){row->first_ns, row->last_ns + 1});
	block_release(block);
	*block = (struct block){0};
	return 0;
}

static int filter_rows(struct catalog *catalog, struct window window,
		       struct filtered_block *filtered)
{
	const struct records *records = &filtered->block.records;
	uint64_t ordinal = VALUE_UNKNOWN;
	const struct known_device *device = NULL;
	for (uint32_t row = 0; row < records->count; row++) {
		uint64_t start_ns = records->columns[COLUMN_START][row];
		if (!filtered->names[filtered_block_shape(filtered, row)->name]->selected ||
		    !window_holds(window, start_ns) ||
		    !known_source_holds(filtered->source, start_ns))
			continue;
		if (ordinal != records_value(records, COLUMN_DEVICE, row)) {
			ordinal = records_value(records, COLUMN_DEVICE, row);
			int rc = catalog_device(catalog, filtered->source, ordinal, &device);
			if (rc < 0)
				return rc;
		}
		if (catalog_device_selected(catalog, device))
			filtered->rows[filtered->count++] = row;
	}
	return 0;
}

/* Reads the block and its names, and makes room for the list of rows. */
static int read_with_names(struct answer *answer, const struct block_row *row, unsigned wanted,
			   struct filtered_block *filtered)
{
	struct block *block = &filtered->block;
	if (selection_uses(&answer->selection, FILTER_RANGE))
		wanted |= ATTRIBUTION_PARTS;
	int rc = block_filter_read_parts(answer, row, wanted | CODEC_TIMES, block);
	if (rc < 0 || block->records.count == 0)
		return rc;
	filtered->names = calloc(block->name_count, sizeof(struct known_name *));
	filtered->rows = reallocarray(NULL, block->records.count, sizeof(*filtered->rows));
	rc = filtered->names && filtered->rows ? 0 : -ENOMEM;
	for (size_t i = 0; rc == 0 && i < block->name_count; i++)
		rc = catalog_name(&answer->catalog, block->names[i].id, &filtered->names[i]);
	return rc;
}

int block_filter_running(struct answer *answer, const struct block_row *row, unsigned wanted,
			 struct filtered_block *filtered)
{
	*filtered = (struct filtered_block){.family = row->family};
	int rc = catalog_source(&answer->catalog, row->source, &filtered->source);
	if (rc == 0 && filtered->source->selected)
		rc = read_with_names(answer, row, wanted, filtered);
	const struct records *records = &filtered->block.records;
	for (uint32_t i = 0; rc == 0 && i < records->count; i++) {
		struct extent extent = extent_of_row(records, i);
		struct window record = {extent.first_ns, MAX(extent.end_ns, extent.first_ns + 1)};
		if (filtered->names[filtered_block_shape(filtered, i)->name]->selected &&
		    known_source_touches(filtered->source, record))
			filtered->rows[filtered->count++] = i;
	}
	return rc;
}

int block_filter_source(struct answer *answer, const struct block_row *row,
			struct known_source **source)
{
	if (!block_filter_wants_family(&answer->selection, row->family))
		return 0;
	int rc = catalog_source(&answer->catalog, row->source, source);
	return rc < 0 ? rc
		      : known_source_touches(*source,
					     (struct window){row->first_ns, row->last_ns + 1});
}

int block_filter_apply(struct answer *answer, const struct block_row *row, struct window window,
		       unsigned wanted, struct filtered_block *filtered)
{
	assert(answer->has_snapshot);
	*filtered = (struct filtered_block){.family = row->family};
	int rc = block_filter_source(answer, row, &filtered->source);
	if (rc <= 0)
		return rc;
	rc = read_with_names(answer, row, wanted, filtered);
	if (rc < 0 || filtered->block.records.count == 0)
		return rc;
	rc = filter_rows(&answer->catalog, window, filtered);
	return rc == 0 ? attribution_filter_rows(answer, filtered) : rc;
}

void filtered_block_release(struct filtered_block *filtered)
{
	block_release(&filtered->block);
	free(filtered->names);
	free(filtered->rows);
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

int block_filter_note_gone(struct answer *answer, struct window window)
{
	assert(answer->has_snapshot);
	struct gone_search search = {answer, window};
	return snapshot_each_hour(answer->snapshot, SNAPSHOT_ANY, window, note_if_gone, &search);
}
