/* Keeps the lanes and labels of a timeline in hash tables, joins short records, and sends them. */
#include "daemon/query/timeline/lanes.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"

#define MAX_LANES 1024
/* Long records overlap only now and then. Beyond this many for each column, they are joined too. */
#define MAX_SLICES_PER_COLUMN 4

struct slice_label {
	struct slice_label_key key;
	uint64_t number;
	/* This is its place in the answer plus 1, or 0 if no slice has it. */
	uint64_t sent_number;
	const struct known_name *range;
	UT_hash_handle hh;
};

int lanes_find(struct lanes *lanes, const struct lane_key *key, struct known_source *source,
	       struct lane **out)
{
	HASH_FIND(hh, lanes->table, key, sizeof(*key), *out);
	if (*out || HASH_COUNT(lanes->table) >= MAX_LANES)
		return 0;
	struct catalog *catalog = &lanes->answer->catalog;
	const struct known_device *device;
	int rc = catalog_device(catalog, source, key->device, &device);
	if (rc == 0)
		rc = catalog_count_memory(catalog, 2 * lanes->columns * sizeof(struct slice));
	if (rc < 0)
		return rc;
	rc = CATALOG_ADD_ENTRY(catalog, lanes->table, key, key, sizeof(*key), out);
	if (rc < 0)
		return rc;
	struct lane *lane = *out;
	lane->source = source;
	lane->device = device;
	lane->slices = calloc(lanes->columns, sizeof(struct slice));
	if (!lane->slices)
		return -ENOMEM;
	lane->slice_count = lane->slice_capacity = lanes->columns;
	return 0;
}

static int add_label(struct lanes *lanes, struct slice_label_key key, struct slice_label **out)
{
	struct catalog *catalog = &lanes->answer->catalog;
	struct known_name *range = NULL;
	int rc = key.idle.range ? catalog_name(catalog, key.idle.range, &range) : 0;
	if (rc < 0)
		return rc;
	rc = CATALOG_ADD_ENTRY(catalog, lanes->labels, key, &key, sizeof(key), out);
	if (rc < 0)
		return rc;
	(*out)->number = HASH_COUNT(lanes->labels) - 1;
	(*out)->range = range;
	return 0;
}

int lanes_find_label(struct lanes *lanes, struct slice_label_key key, uint64_t *number)
{
	struct slice_label *label;
	HASH_FIND(hh, lanes->labels, &key, sizeof(key), label);
	int rc = label ? 0 : add_label(lanes, key, &label);
	if (rc == 0)
		*number = label->number;
	return rc;
}

int lanes_add(struct lanes *lanes, struct lane *lane, struct window record, uint64_t count,
	      uint64_t label)
{
	uint64_t duration_ns = window_length_ns(record);
	uint64_t offset_ns = MAX(record.from_ns, lanes->window.from_ns) - lanes->window.from_ns;
	size_t column = MIN(offset_ns / lanes->column_ns, lanes->columns - 1);
	struct slice added = {record, count, duration_ns, duration_ns, label};
	if (duration_ns >= lanes->column_ns &&
	    lane->slice_count < MAX_SLICES_PER_COLUMN * lanes->columns) {
		if (ARRAY_RESERVE(lane->slices, lane->slice_capacity, lane->slice_count + 1) < 0)
			return -ENOMEM;
		lane->slices[lane->slice_count++] = added;
		return 0;
	}
	struct slice *slice = &lane->slices[column];
	if (slice->count == 0) {
		*slice = added;
		return 0;
	}
	slice->window = window_hull(slice->window, record);
	slice->count += count;
	slice->busy_ns = stats_sum(slice->busy_ns, duration_ns);
	if (duration_ns > slice->longest_ns) {
		slice->longest_ns = duration_ns;
		slice->label = label;
	}
	return 0;
}

/* Empty slices come last. */
static int by_start(const void *left, const void *right)
{
	const struct slice *a = left;
	const struct slice *b = right;
	if (!a->count || !b->count)
		return !a->count - !b->count;
	return (a->window.from_ns > b->window.from_ns) - (a->window.from_ns < b->window.from_ns);
}

/* The lanes of the host have no device, and so follow those of the GPUs. */
static int by_place(const struct lane *left, const struct lane *right)
{
	const struct lane_key *a = &left->key;
	const struct lane_key *b = &right->key;
	const uint64_t pairs[][2] = {
		{a->process, b->process}, {a->type >= LANE_RANGES, b->type >= LANE_RANGES},
		{a->device, b->device},   {a->thread, b->thread},
		{a->type, b->type},       {a->stream, b->stream},
		{a->depth, b->depth}};
	for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++)
		if (pairs[i][0] != pairs[i][1])
			return pairs[i][0] < pairs[i][1] ? -1 : 1;
	return 0;
}

static int send_label(struct lanes *lanes, const struct slice_label *label)
{
	Kprof__SliceLabel message = KPROF__SLICE_LABEL__INIT;
	if (label->key.name)
		message.kernel = (Kprof__Kernel *)&label->key.name->kernel;
	message.has_cause = message.has_detail = !label->key.name;
	message.cause = label->key.idle.cause;
	message.detail = label->key.idle.detail;
	message.range = label->range ? label->range->kernel.name : NULL;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_slice_labels = 1;
	reply.slice_labels = (Kprof__SliceLabel *[]){&message};
	return replies_add(&lanes->answer->replies, &reply);
}

static Kprof__Lane describe(const struct lane *lane)
{
	static const char *const types[] = {[LANE_STEPS] = "steps",
					    [LANE_STREAM] = "stream",
					    [LANE_IDLE] = "idle",
					    [LANE_RANGES] = "ranges",
					    [LANE_CALLS] = "calls"};
	Kprof__Lane message = KPROF__LANE__INIT;
	message.process = (uint32_t)lane->key.process;
	message.source = lane->source->stored.identity;
	message.gpu = lane->device ? (Kprof__Device *)&lane->device->facts : NULL;
	message.type = (char *)types[lane->key.type];
	message.has_stream = (message.stream = lane->key.stream) != VALUE_UNKNOWN;
	message.has_thread = (message.thread = lane->key.thread) != VALUE_UNKNOWN;
	message.has_depth = (message.depth = lane->key.depth) != VALUE_UNKNOWN;
	message.has_unread = message.unread = lane->key.unread != 0;
	return message;
}

/* `labels` has each label at its number. Those that the lane is the first to use go before it. */
static int send_lane(struct lanes *lanes, struct lane *lane, struct slice_label **labels,
		     uint64_t *sent_labels)
{
	qsort(lane->slices, lane->slice_count, sizeof(*lane->slices), by_start);
	if (lane->slices[0].count == 0)
		return 0;
	Kprof__Lane message = describe(lane);
	uint64_t **lists[] = {&message.starts_ns, &message.durations_ns, &message.counts,
			      &message.busy_ns, &message.labels};
	uint64_t *numbers = calloc(ARRAY_LENGTH(lists) * lane->slice_count, sizeof(*numbers));
	if (!numbers)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		*lists[i] = numbers + i * lane->slice_count;

	int rc = 0;
	size_t count = 0;
	for (; rc == 0 && count < lane->slice_count && lane->slices[count].count; count++) {
		const struct slice *slice = &lane->slices[count];
		message.starts_ns[count] = slice->window.from_ns;
		message.durations_ns[count] = window_length_ns(slice->window);
		message.counts[count] = slice->count;
		if (message.unread)
			continue;
		struct slice_label *label = labels[slice->label];
		if (!label->sent_number) {
			label->sent_number = ++*sent_labels;
			rc = send_label(lanes, label);
		}
		message.busy_ns[count] = slice->busy_ns;
		message.labels[count] = label->sent_number - 1;
	}
	message.n_starts_ns = message.n_durations_ns = message.n_counts = count;
	message.n_busy_ns = message.n_labels = message.unread ? 0 : count;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_lanes = 1;
	reply.lanes = (Kprof__Lane *[]){&message};
	if (rc == 0)
		rc = replies_add(&lanes->answer->replies, &reply);
	free(numbers);
	return rc;
}

int lanes_send(struct lanes *lanes)
{
	struct slice_label **labels =
		calloc(HASH_COUNT(lanes->labels) + 1, sizeof(struct slice_label *));
	if (!labels)
		return -ENOMEM;
	for (struct slice_label *label = lanes->labels; label; label = label->hh.next)
		labels[label->number] = label;
	HASH_SORT(lanes->table, by_place);
	uint64_t sent_labels = 0;
	int rc = 0;
	for (struct lane *lane = lanes->table; rc == 0 && lane; lane = lane->hh.next)
		rc = send_lane(lanes, lane, labels, &sent_labels);
	free(labels);
	return rc;
}

static void lane_free(struct lane *lane)
{
	free(lane->slices);
	free(lane);
}

void lanes_release(struct lanes *lanes)
{
	HASH_RELEASE(lanes->table, lane_free);
	HASH_RELEASE(lanes->labels, free);
}
