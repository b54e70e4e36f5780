/* Keeps a file's records in a sorter and their names in a pool, and plays them back as rows. */
#include "tools/kprofctl/import/spool/spool.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "tools/kprofctl/import/io/scratch.h"
#include "tools/kprofctl/import/spool/nesting.h"
#include "tools/kprofctl/import/spool/pool.h"
#include "tools/kprofctl/import/spool/sorter.h"

#define UNNAMED "(unnamed)"

/* A signature as the pool holds it. Its texts are entries of their own, which many shapes share. */
struct pooled_signature {
	uint64_t name;
	uint64_t category; /* with its NUL, or VALUE_UNKNOWN */
	struct shape shape;
	uint32_t kind;
};

struct spool {
	struct spool_facts facts;
	struct pool *pool;
	struct sorter *records;
	uint64_t record_count;
	size_t process_count;
	struct spool_process *processes[SPOOL_PROCESSES_MAX];
	struct spool_device *devices;
	size_t device_count;
	size_t device_capacity;
	struct buffer found_signature, found_name, found_category;
	struct nesting nesting;
};

static int compare_records(const void *first, const void *second)
{
	const struct spool_record *a = first;
	const struct spool_record *b = second;
	RETURN_IF_UNEQUAL(a->process, b->process);
	if (a->kind != b->kind)
		RETURN_IF_UNEQUAL(kind_family(a->kind), kind_family(b->kind));
	if (a->kind == KPROF__KIND__KIND_RANGE)
		RETURN_IF_UNEQUAL(a->lane, b->lane);
	RETURN_IF_UNEQUAL(a->start_ns, b->start_ns);
	RETURN_IF_UNEQUAL(b->duration_ns, a->duration_ns);
	RETURN_IF_UNEQUAL(a->order, b->order);
	/* An import that 0.1.0 began resumes by position, so later columns break only the last
	 * ties. */
	int difference = memcmp(a, b, offsetof(struct spool_record, graph) + sizeof(a->graph));
	if (difference == 0)
		difference = memcmp(&a->device, &b->device, sizeof(a->device));
	return difference ? difference : memcmp(a, b, sizeof(*a));
}

struct spool *spool_new(void)
{
	struct spool *spool = calloc(1, sizeof(*spool));
	if (!spool)
		return NULL;
	spool->pool = pool_new();
	spool->records =
		sorter_new(sizeof(struct spool_record), SPOOL_RUN_RECORDS, compare_records);
	if (!spool->pool || !spool->records) {
		spool_free(spool);
		return NULL;
	}
	return spool;
}

struct spool_facts *spool_facts(struct spool *spool)
{
	return &spool->facts;
}

void spool_set_dimensions(uint32_t to[3], const uint64_t from[3])
{
	if (from[0] < SHAPE_UNKNOWN && from[1] < SHAPE_UNKNOWN && from[2] < SHAPE_UNKNOWN)
		for (int i = 0; i < 3; i++)
			to[i] = (uint32_t)from[i];
}

static uint64_t hash_signature(const struct spool_signature *signature)
{
	const struct shape *shape = &signature->shape;
	uint32_t numbers[] = {signature->kind, shape->grid[0],   shape->grid[1],
			      shape->grid[2],  shape->block[0],  shape->block[1],
			      shape->block[2], shape->registers, shape->shared_bytes};
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		numbers[i] = htole32(numbers[i]);
	uint64_t hash = XXH3_64bits(numbers, sizeof(numbers));
	if (signature->category)
		hash = XXH3_64bits_withSeed(signature->category, strlen(signature->category), hash);
	return XXH3_64bits_withSeed(signature->name, signature->name_bytes, hash);
}

int spool_signature(struct spool *spool, const struct spool_signature *signature,
		    struct spool_record *record)
{
	uint64_t *number = &record->signature;
	record->signature_hash = hash_signature(signature);
	*number = VALUE_UNKNOWN;
	if (signature->name_bytes > LIMIT_NAME_BYTES ||
	    (signature->category && strlen(signature->category) > LIMIT_TEXT_BYTES))
		return 0;
	struct pooled_signature pooled = {
		.category = VALUE_UNKNOWN, .shape = signature->shape, .kind = signature->kind};
	int rc = signature->name_bytes
			 ? pool_put(spool->pool, signature->name, signature->name_bytes,
				    &pooled.name)
			 : pool_put(spool->pool, UNNAMED, strlen(UNNAMED), &pooled.name);
	if (rc == 0 && signature->category)
		rc = pool_put(spool->pool, signature->category, strlen(signature->category) + 1,
			      &pooled.category);
	return rc < 0 ? rc : pool_put(spool->pool, &pooled, sizeof(pooled), number);
}

int spool_find_signature(struct spool *spool, uint64_t number, struct spool_signature *signature)
{
	struct pooled_signature pooled;
	int rc = pool_get(spool->pool, number, &spool->found_signature);
	if (rc < 0)
		return rc;
	memcpy(&pooled, spool->found_signature.data, sizeof(pooled));
	bool has_category = pooled.category != VALUE_UNKNOWN;
	rc = pool_get(spool->pool, pooled.name, &spool->found_name);
	if (rc == 0 && has_category)
		rc = pool_get(spool->pool, pooled.category, &spool->found_category);
	*signature = (struct spool_signature){
		.kind = pooled.kind,
		.category = has_category ? (const char *)spool->found_category.data : NULL,
		.name = spool->found_name.data,
		.name_bytes = spool->found_name.length,
		.shape = pooled.shape,
	};
	return rc;
}

int spool_process(struct spool *spool, uint32_t id, struct spool_process **out)
{
	for (size_t i = spool->process_count; i-- > 0;) {
		*out = spool->processes[i];
		if ((*out)->id == id)
			return 0;
	}
	if (spool->process_count == SPOOL_PROCESSES_MAX)
		return -E2BIG;
	*out = malloc(sizeof(**out));
	if (!*out)
		return -ENOMEM;
	**out = (struct spool_process){.id = id,
				       .pid = id < PROCESS_UNNUMBERED ? id : VALUE_UNKNOWN,
				       .rank = VALUE_UNKNOWN};
	spool->processes[spool->process_count++] = *out;
	return 0;
}

struct spool_process *const *spool_processes(const struct spool *spool, size_t *count)
{
	*count = spool->process_count;
	return spool->processes;
}

void spool_declare_loss(struct spool *spool, const char *text, size_t length)
{
	char *kept = spool->facts.declared_loss;
	length = MIN(length, sizeof(spool->facts.declared_loss) - 1);
	for (size_t i = 0; i < length; i++)
		kept[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : ' ');
	while (length && strchr(". ", kept[length - 1]))
		length--;
	kept[length] = 0;
}

void spool_add_former_process(struct spool *spool, uint32_t id)
{
	struct spool_facts *facts = &spool->facts;
	for (size_t i = facts->former_process_count; i-- > 0;)
		if (facts->former_processes[i] == id)
			return;
	if (facts->former_process_count < SPOOL_PROCESSES_MAX)
		facts->former_processes[facts->former_process_count++] = id;
}

uint64_t spool_opaque_graph_launches(const struct spool *spool)
{
	uint64_t launches = 0;
	for (size_t i = 0; i < spool->process_count; i++)
		launches += spool->processes[i]->opaque_graph_launches;
	return launches;
}

const char *spool_gpu_advice(const struct spool *spool)
{
	for (size_t i = 0; i < spool->process_count; i++)
		if (spool->processes[i]->has_gpu_records)
			return "all its GPU events have invalid times, or names over the limit";
	if (spool->facts.unknown.total || spool->facts.unreadable_events)
		return "it may be among the events that kprof cannot read";
	return spool->facts.gpu_advice;
}

void spool_set_limit(struct spool_device *device, size_t offset, uint64_t value)
{
	char *limits = (char *)&device->limits;
	const ProtobufCFieldDescriptor *field = device->limits.base.descriptor->fields;
	while (field->offset != offset)
		field++;
	*(protobuf_c_boolean *)(limits + field->quantifier_offset) = value != VALUE_UNKNOWN;
	*(uint32_t *)(limits + offset) = (uint32_t)value;
}

int spool_add_device(struct spool *spool, const struct spool_device *device)
{
	if (device->ordinal >= LIMIT_DEVICES || spool->device_count == SPOOL_DEVICES_MAX)
		return 0;
	int rc = ARRAY_RESERVE(spool->devices, spool->device_capacity, spool->device_count + 1);
	if (rc == 0)
		spool->devices[spool->device_count++] = *device;
	return rc;
}

struct spool_device *spool_find_device(struct spool *spool, uint32_t process, uint32_t ordinal)
{
	for (size_t i = spool->device_count; i-- > 0;) {
		struct spool_device *device = &spool->devices[i];
		if (device->ordinal == ordinal &&
		    (device->process == process || device->process == PROCESS_UNKNOWN))
			return device;
	}
	return NULL;
}

/* Stores remember the ids that are made of this, so what it covers must never change. */
static void add_to_hash_sum(struct spool_process *process, const struct spool_record *record)
{
	uint64_t fields[] = {(uint64_t)record->start_ns,
			     record->duration_ns,
			     record->signature_hash,
			     record->lane,
			     record->correlation,
			     record->bytes,
			     record->graph,
			     record->device};
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
		fields[i] = htole64(fields[i]);
	XXH128_hash_t hash = XXH3_128bits(fields, sizeof(fields));
	process->record_hash_sum[0] += hash.low64;
	process->record_hash_sum[1] += hash.high64;
}

int spool_add(struct spool *spool, const struct spool_record *record)
{
	/* It must not change a source's id, nor make a process of its own. */
	if (!kind_is_in(record->kind, KINDS_TRACED))
		return sorter_add(spool->records, record);
	spool->record_count++;
	struct spool_process *process;
	int rc = spool_process(spool, record->process, &process);
	if (rc < 0)
		return rc;
	process->has_gpu_records |= kind_family(record->kind) == FAMILY_GPU;
	add_to_hash_sum(process, record);
	return sorter_add(spool->records, record);
}

uint64_t spool_record_count(const struct spool *spool)
{
	return spool->record_count;
}

int spool_explain(int rc, struct failure *failure)
{
	if (rc == -E2BIG)
		return failure_set(failure, rc, "it holds more than %d processes",
				   SPOOL_PROCESSES_MAX);
	return scratch_explain(rc, failure);
}

/* Returns the start in ns since the Unix epoch, or VALUE_UNKNOWN if the times are invalid. */
static uint64_t valid_start(const struct spool_facts *facts, const struct spool_record *record)
{
	uint64_t start_ns;
	bool missing = record->start_ns == 0 && facts->zero_start_is_missing;
	if (missing || __builtin_add_overflow(facts->origin_ns, record->start_ns, &start_ns))
		return VALUE_UNKNOWN;
	return record_times_valid(start_ns, record->duration_ns) ? start_ns : VALUE_UNKNOWN;
}

static void make_row(const struct spool_facts *facts, const struct spool_record *record,
		     struct spool_row *row)
{
	uint64_t *values = row->values;
	memset(row->values, 0xff, sizeof(row->values));
	values[COLUMN_SHAPE] = record->signature;
	values[COLUMN_START] = valid_start(facts, record);
	values[COLUMN_DURATION] = record->duration_ns;
#define COPY(id, tag, name, role, ...) COLUMN_IF_DETAIL(role, values[tag] = record->name;)
	RECORD_COLUMNS(COPY)
#undef COPY
	if (record->device < LIMIT_DEVICES)
		values[COLUMN_DEVICE] = record->device;
	if (kind_has_column(record->kind, COLUMN_STREAM))
		values[COLUMN_STREAM] = record->lane;
	if (kind_has_column(record->kind, COLUMN_THREAD) && record->lane < THREAD_UNNUMBERED)
		values[COLUMN_THREAD] = record->lane;

	bool invalid = values[COLUMN_START] == VALUE_UNKNOWN;
	row->process = record->process;
	row->kind = record->kind;
	row->of_process = record->device == DEVICE_OF_PROCESS_RANGE;
	row->lost = invalid || record->signature == VALUE_UNKNOWN;
	row->cause = invalid ? KPROF__LOSS_CAUSE__LOSS_INVALID : KPROF__LOSS_CAUSE__LOSS_LIMIT;
}

static int play_record(struct spool *spool, const struct spool_record *record,
		       const struct spool_record *previous)
{
	struct nesting *nesting = &spool->nesting;
	bool same_thread = record->process == previous->process && record->kind == previous->kind &&
			   record->lane == previous->lane;
	int rc = same_thread ? 0 : nesting_finish(nesting);
	if (rc < 0)
		return rc;

	struct spool_row row;
	make_row(&spool->facts, record, &row);
	if (row.kind == KPROF__KIND__KIND_RANGE && !row.lost)
		return nesting_add(nesting, &row);
	return nesting->sink.take(nesting->sink.context, &row);
}

int spool_play(struct spool *spool, struct row_sink sink)
{
	spool->nesting.sink = sink;
	struct spool_record record;
	struct spool_record previous = {0};
	int rc;
	while ((rc = sorter_next(spool->records, &record)) > 0) {
		rc = play_record(spool, &record, &previous);
		if (rc < 0)
			break;
		previous = record;
	}
	return rc < 0 ? rc : nesting_finish(&spool->nesting);
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	for (size_t i = 0; i < spool->process_count; i++)
		free(spool->processes[i]);
	free(spool->devices);
	pool_free(spool->pool);
	sorter_free(spool->records);
	buffer_release(&spool->found_signature);
	buffer_release(&spool->found_name);
	buffer_release(&spool->found_category);
	free(spool);
}
