/*
 * Sorts records that are nearly in order. Streams that run side by side put a record a few places
 * too late, so such a record is moved back at once. Buffers that arrive out of turn leave sorted
 * runs, which are merged as in a binary counter.
 */
#include "daemon/steps/record_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/vector.h"

/* A record that belongs further back than this begins a new run. */
#define MAX_MOVED_RECORDS 32
/* The order of this many records is checked at once. */
#define CHECKED_RECORDS 32
/*
 * A list that outgrows the first size gets the second, which holds any timeline and comes straight
 * from the kernel. Its unused pages cost nothing, and it leaves no holes in the heap by growing.
 */
#define SMALL_RECORDS 4096
#define LARGE_RECORDS (5U << 16)

#define COPY(to, from, count) memcpy(to, from, (count) * sizeof(*(to)))

/* Copies the records to new memory with room for at least so many. The old memory is not freed. */
static int copy_records(struct record_list *list, size_t needed)
{
	size_t capacity = needed <= SMALL_RECORDS ? 2 * needed + 1 : MAX(needed, LARGE_RECORDS);
	uint64_t *wide = reallocarray(NULL, capacity, GPU_RECORD_BYTES);
	if (!wide)
		return -ENOMEM;
	uint32_t *narrow = (uint32_t *)&wide[3 * capacity];
	const struct gpu_records old = list->records;
	const struct gpu_records new = {wide, &wide[capacity], &wide[2 * capacity], narrow,
					&narrow[capacity]};
	if (list->count) {
		COPY(new.starts_ns, old.starts_ns, list->count);
		COPY(new.durations_ns, old.durations_ns, list->count);
		COPY(new.correlations, old.correlations, list->count);
		COPY(new.streams, old.streams, list->count);
		COPY(new.labels, old.labels, list->count);
	}
	list->records = new;
	list->capacity = capacity;
	list->used = list->count;
	return 0;
}

static int reallocate(struct record_list *list, size_t needed)
{
	uint64_t *old = list->records.starts_ns;
	int rc = copy_records(list, needed);
	if (rc == 0)
		free(old);
	return rc;
}

void record_list_shrink(struct record_list *list, struct record_list *emptied)
{
	*emptied =
		(struct record_list){.spare = list->spare, .spare_capacity = list->spare_capacity};
	list->spare = NULL;
	list->spare_capacity = 0;
	const struct record_list old = *list;
	if (copy_records(list, list->count) < 0)
		return;
	emptied->records = old.records;
	emptied->capacity = old.capacity;
	emptied->used = old.used;
}

int record_list_add_name(struct record_list *list, struct timeline_name name, uint32_t *label)
{
	if (list->name_count == TIMELINE_MAX_NAMES ||
	    ARRAY_RESERVE(list->names, list->name_capacity, list->name_count + 1) < 0)
		return -ENOMEM;
	*label = (uint32_t)list->name_count << LABEL_TRAIT_BITS | name.traits;
	list->names[list->name_count++] = name;
	return 0;
}

static inline void put(const struct gpu_records *records, size_t i, struct gpu_record record)
{
	records->starts_ns[i] = record.start_ns;
	records->durations_ns[i] = record.end_ns - record.start_ns;
	records->correlations[i] = record.correlation;
	records->streams[i] = record.stream;
	records->labels[i] = record.name << LABEL_TRAIT_BITS | record.traits;
}

static bool breaks_tie(const struct record_list *list, const struct gpu_record *a,
		       const struct gpu_record *b)
{
	const uint64_t left[] = {a->correlation, a->end_ns, a->stream, list->names[a->name].hash};
	const uint64_t right[] = {b->correlation, b->end_ns, b->stream, list->names[b->name].hash};
	for (size_t i = 0; i < ARRAY_LENGTH(left); i++)
		if (left[i] != right[i])
			return left[i] < right[i];
	return false;
}

/* Returns whether a record comes before the one at some place in the list. */
static inline bool comes_before(const struct record_list *list, const struct gpu_record *record,
				size_t place)
{
	if (record->start_ns != list->records.starts_ns[place])
		return record->start_ns < list->records.starts_ns[place];
	struct gpu_record other = gpu_record_at(&list->records, place);
	return breaks_tie(list, record, &other);
}

static size_t last_run(const struct record_list *list)
{
	return list->later_runs ? list->runs[list->later_runs - 1] : 0;
}

/* Merges the last two runs, which end at `end`. Only the records where they overlap are moved. */
static int merge_last_runs(struct record_list *list, size_t end)
{
	const struct gpu_records records = list->records;
	size_t right = list->runs[--list->later_runs];
	size_t from = last_run(list);
	size_t out =
		from + times_find(&records.starts_ns[from], right - from, records.starts_ns[right]);
	size_t count = right - out;
	if (ARRAY_RESERVE(list->spare, list->spare_capacity, count) < 0)
		return -ENOMEM;
	for (size_t left = 0; left < count; left++)
		list->spare[left] = gpu_record_at(&records, out + left);
	for (size_t left = 0; left < count; out++) {
		if (right == end || comes_before(list, &list->spare[left], right))
			put(&records, out, list->spare[left++]);
		else
			put(&records, out, gpu_record_at(&records, right++));
	}
	return 0;
}

static int begin_run(struct record_list *list, size_t from)
{
	int rc = 0;
	for (int merges = __builtin_ctzl(++list->ended_runs); rc == 0 && merges > 0; merges--)
		rc = merge_last_runs(list, from);
	list->runs[list->later_runs++] = from;
	return rc;
}

/* Adds the record that follows the last run to that run, or else begins a new one with it. */
static int place_record(struct record_list *list, size_t place)
{
	const struct gpu_records records = list->records;
	const struct gpu_record record = gpu_record_at(&records, place);
	const size_t from = last_run(list);
	if (place - from > MAX_MOVED_RECORDS &&
	    comes_before(list, &record, place - MAX_MOVED_RECORDS - 1))
		return begin_run(list, place);
	for (; place > from && comes_before(list, &record, place - 1); place--)
		put(&records, place, gpu_record_at(&records, place - 1));
	put(&records, place, record);
	return 0;
}

/* Returns the first place from which some starts do not rise, or from which too few are left. */
static VECTORIZED size_t skip_rising(const uint64_t *starts_ns, size_t place, size_t end)
{
	for (; place + CHECKED_RECORDS <= end; place += CHECKED_RECORDS) {
		/* Valid times fit a signed number, so this is negative if one does not rise. */
		uint64_t signs = 0;
		for (size_t i = 0; i < CHECKED_RECORDS; i++)
			signs |= starts_ns[place + i] - starts_ns[place + i - 1] - 1;
		if (signs >> 63)
			break;
	}
	return place;
}

static int place_records(struct record_list *list, size_t from)
{
	const uint64_t *starts_ns = list->records.starts_ns;
	for (size_t place = MAX(from, 1); place < list->count;) {
		place = skip_rising(starts_ns, place, list->count);
		for (size_t end = MIN(place + CHECKED_RECORDS, list->count); place < end; place++)
			if (starts_ns[place] <= starts_ns[place - 1] &&
			    place_record(list, place) < 0)
				return -ENOMEM;
	}
	return 0;
}

static VECTORIZED void copy_streams(uint32_t *restrict to, const uint64_t *restrict streams,
				    size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = gpu_stream_number(streams ? streams[i] : VALUE_UNKNOWN);
}

/* Returns all bits that any of the records' labels has. */
static VECTORIZED uint32_t copy_labels(uint32_t *restrict to, const struct records *from,
				       const uint32_t *restrict labels)
{
	const uint64_t *restrict shapes = from->columns[COLUMN_SHAPE];
	const uint64_t *restrict graphs = from->columns[COLUMN_GRAPH];
	const size_t count = from->count;
	uint32_t all = 0;
	for (size_t i = 0; i < count; i++)
		all |= to[i] = labels[shapes[i]];
	for (size_t i = 0; graphs && i < count; i++)
		to[i] |= graphs[i] != VALUE_UNKNOWN ? TRAIT_GRAPH : 0;
	return all;
}

/*
 * Returns all bits that any of the durations has. On some processors memcpy takes three times as
 * long as this loop.
 */
static VECTORIZED KEEPS_LOOPS uint64_t copy_wide_columns(const struct records *from,
							 uint64_t *restrict starts_ns,
							 uint64_t *restrict durations_ns,
							 uint64_t *restrict correlations)
{
	uint64_t *const *columns = from->columns;
	const uint64_t *ids = columns[COLUMN_CORRELATION];
	uint64_t bits = 0;
	for (size_t i = 0, count = from->count; i < count; i++) {
		starts_ns[i] = columns[COLUMN_START][i];
		bits |= durations_ns[i] = columns[COLUMN_DURATION][i];
		correlations[i] = ids ? ids[i] : VALUE_UNKNOWN;
	}
	return bits;
}

int record_list_add(struct record_list *list, const struct records *records, const uint32_t *labels)
{
	const size_t from = list->count;
	const size_t count = records->count;
	if (from + count > list->capacity && reallocate(list, from + count) < 0)
		return -ENOMEM;
	const struct gpu_records *to = &list->records;
	list->longest_ns |= copy_wide_columns(records, &to->starts_ns[from],
					      &to->durations_ns[from], &to->correlations[from]);
	copy_streams(&to->streams[from], records->columns[COLUMN_STREAM], count);
	if (copy_labels(&to->labels[from], records, labels) & TRAIT_TO_HOST)
		for (size_t row = 0; row < count; row++)
			if (to->labels[from + row] & TRAIT_TO_HOST)
				to->streams[from + row] =
					gpu_size_number(records_value(records, COLUMN_BYTES, row));
	list->count += count;
	list->used = MAX(list->used, list->count);
	return place_records(list, from);
}

int record_list_sort(struct record_list *list)
{
	int rc = 0;
	while (rc == 0 && list->later_runs)
		rc = merge_last_runs(list, list->count);
	list->ended_runs = 0;
	return rc;
}

#define MOVE_DOWN(array, to, from, count) \
	memmove(&(array)[to], &(array)[from], (count) * sizeof(*(array)))

size_t record_list_drop_before(struct record_list *list, uint64_t time_ns, size_t most_running)
{
	const struct gpu_records *records = &list->records;
	size_t first = times_find(records->starts_ns, list->count, time_ns);
	size_t earliest =
		times_find(records->starts_ns, first, time_ns - MIN(time_ns, list->longest_ns));
	size_t running = 0;
	for (size_t i = earliest; i < first && running < most_running; i++)
		if (gpu_record_at(records, i).end_ns >= time_ns)
			put(records, running++, gpu_record_at(records, i));
	if (running == first)
		return running;
	size_t count = list->count - first;
	MOVE_DOWN(records->starts_ns, running, first, count);
	MOVE_DOWN(records->durations_ns, running, first, count);
	MOVE_DOWN(records->correlations, running, first, count);
	MOVE_DOWN(records->streams, running, first, count);
	MOVE_DOWN(records->labels, running, first, count);
	list->count = running + count;
	return running;
}

void record_list_clear(struct record_list *list)
{
	list->name_count = list->count = list->later_runs = list->ended_runs = 0;
	list->longest_ns = 0;
}

void record_list_release(struct record_list *list)
{
	free(list->spare);
	free(list->names);
	free(list->records.starts_ns);
	*list = (struct record_list){0};
}
