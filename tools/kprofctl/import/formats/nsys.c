/*
 * Reads an Nsight Systems export. The table `queries` has one SQL query for each thing that is
 * imported, with the function that takes its rows. The queries are templates, since tables and
 * columns differ between releases.
 */
#include "tools/kprofctl/import/formats/nsys.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "proto/model/range_names.h"
#include "proto/model/transfer_names.h"
#include "proto/util/array.h"
#include "proto/util/text.h"
#include "tools/kprofctl/import/formats/nccl_kernel.h"
#include "tools/kprofctl/import/formats/producers.h"
#include "tools/kprofctl/import/io/bounded_text.h"
#include "tools/kprofctl/import/io/sqlite_input.h"

#define STRINGS "StringIds"
#define KERNELS "CUPTI_ACTIVITY_KIND_KERNEL"
#define COPIES "CUPTI_ACTIVITY_KIND_MEMCPY"
#define MEMSETS "CUPTI_ACTIVITY_KIND_MEMSET"
#define GRAPHS "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
#define CALLS "CUPTI_ACTIVITY_KIND_RUNTIME"
#define NVTX "NVTX_EVENTS"
#define GPUS "TARGET_INFO_GPU"
#define CUDA_DEVICES "TARGET_INFO_CUDA_DEVICE"

/* A global id has the thread in its lowest bits, and the pid above. */
#define ID_BITS 24
#define ID_MASK ((UINT64_C(1) << ID_BITS) - 1)

struct reader {
	struct sqlite_input database;
	struct spool *spool;
	struct failure *failure;
	sqlite3_stmt *row;
	uint64_t records;
	bool has_kernels;
	struct buffer name;
};

/* Handles reader->row. Returns 0, or a negative errno from the spool. */
typedef int row_fn(struct reader *reader);

/* Returns the column as an integer from 0 to `max`, or else VALUE_UNKNOWN. */
static uint64_t number_at(const struct reader *reader, int column, uint64_t max)
{
	if (sqlite3_column_type(reader->row, column) != SQLITE_INTEGER)
		return VALUE_UNKNOWN;
	int64_t number = sqlite3_column_int64(reader->row, column);
	return number >= 0 && (uint64_t)number <= max ? (uint64_t)number : VALUE_UNKNOWN;
}

static uint64_t id_at(const struct reader *reader, int column)
{
	return number_at(reader, column, INT64_MAX) ?: VALUE_UNKNOWN;
}

static uint32_t process_at(const struct reader *reader, int column)
{
	if (sqlite3_column_type(reader->row, column) != SQLITE_INTEGER)
		return PROCESS_UNKNOWN;
	return (uint32_t)((uint64_t)sqlite3_column_int64(reader->row, column) >> ID_BITS & ID_MASK);
}

static const char *text_at(const struct reader *reader, int column)
{
	return (const char *)sqlite3_column_text(reader->row, column) ?: "";
}

static int copy_text(const struct reader *reader, int column, char to[LIMIT_TEXT_BYTES + 1])
{
	const char *text = text_at(reader, column);
	return bounded_text_set(to, text, strlen(text));
}

/* Every query for records begins with these columns. */
enum {
	AT_START,
	AT_END,
	AT_GLOBAL_ID,
	AT_CORRELATION,
	AT_DETAILS,
	/* Of GPU work. */
	AT_DEVICE = AT_DETAILS,
	AT_STREAM,
	AT_GRAPH,
	AT_GRAPH_NODE,
	AT_GPU_DETAILS,
	/* Of a range, after its name and domain. */
	AT_OF_PROCESS = AT_DETAILS + 2,
};

#define GPU_COLUMNS                                                                         \
	"t.start, t.end, {globalPid}, {correlationId}, {deviceId}, {streamId}, {graphId}, " \
	"{graphNodeId}, "

static int add_record(struct reader *reader, const struct spool_signature *signature,
		      uint64_t bytes)
{
	sqlite3_stmt *row = reader->row;
	bool timed = sqlite3_column_type(row, AT_START) == SQLITE_INTEGER &&
		     sqlite3_column_type(row, AT_END) == SQLITE_INTEGER;
	int64_t start_ns = sqlite3_column_int64(row, AT_START);
	int64_t end_ns = sqlite3_column_int64(row, AT_END);
	struct spool_record record = {
		.start_ns = start_ns,
		.duration_ns = timed && end_ns >= start_ns ? (uint64_t)end_ns - (uint64_t)start_ns
							   : VALUE_UNKNOWN,
		.lane = VALUE_UNKNOWN,
		.order = reader->records++,
		.process = process_at(reader, AT_GLOBAL_ID),
		.device = DEVICE_UNKNOWN,
		.kind = signature->kind,
	};
	spool_record_clear_details(&record);
	record.correlation = id_at(reader, AT_CORRELATION);
	record.bytes = bytes;
	if (kind_family(signature->kind) == FAMILY_GPU) {
		record.device = (uint16_t)number_at(reader, AT_DEVICE, LIMIT_DEVICES - 1);
		record.lane = number_at(reader, AT_STREAM, INT64_MAX);
		record.graph = id_at(reader, AT_GRAPH);
		record.graph_node = id_at(reader, AT_GRAPH_NODE);
	}
	if (kind_has_column(record.kind, COLUMN_THREAD) && record.process != PROCESS_UNKNOWN) {
		record.lane = (uint64_t)sqlite3_column_int64(row, AT_GLOBAL_ID) & ID_MASK;
	}
	if (record.kind == KPROF__KIND__KIND_RANGE && sqlite3_column_int(row, AT_OF_PROCESS))
		record.device = DEVICE_OF_PROCESS_RANGE;
	int rc = spool_signature(reader->spool, signature, &record);
	if (rc == 0)
		rc = spool_add(reader->spool, &record);
	if (rc == 0)
		rc = nccl_kernel_convert(reader->spool, signature->name, signature->name_bytes,
					 NULL, &record);
	return rc <= 0 ? rc : spool_add(reader->spool, &record);
}

static struct spool_signature signature_of(Kprof__Kind kind, const char *name)
{
	return (struct spool_signature){.kind = kind,
					.name = (const uint8_t *)name,
					.name_bytes = strlen(name),
					.shape = shape_none};
}

static int take_kernel(struct reader *reader)
{
	enum {
		AT_NAME = AT_GPU_DETAILS,
		AT_GRID,
		AT_BLOCK = AT_GRID + 3,
		AT_REGISTERS = AT_BLOCK + 3,
		AT_SHARED,
		AT_STATIC_SHARED,
		AT_COUNT
	};
	reader->has_kernels = true;
	uint64_t values[AT_COUNT];
	for (int column = AT_GRID; column < AT_COUNT; column++)
		values[column] = number_at(reader, column, SHAPE_UNKNOWN);
	struct spool_signature signature =
		signature_of(KPROF__KIND__KIND_KERNEL, text_at(reader, AT_NAME));
	spool_set_dimensions(signature.shape.grid, &values[AT_GRID]);
	spool_set_dimensions(signature.shape.block, &values[AT_BLOCK]);
	signature.shape.registers = (uint32_t)values[AT_REGISTERS];
	signature.shape.shared_bytes = (uint32_t)values[AT_SHARED];
	signature.shape.static_shared_bytes = (uint32_t)values[AT_STATIC_SHARED];
	return add_record(reader, &signature, VALUE_UNKNOWN);
}

/* Nsight counts as CUPTI does, but without the unknown kind at the start. */
static unsigned memory_at(const struct reader *reader, int column)
{
	return (unsigned)(number_at(reader, column, MEMORY_COUNT) + 1);
}

static int take_copy(struct reader *reader)
{
	enum {
		AT_BYTES = AT_GPU_DETAILS,
		AT_DIRECTION,
		AT_FROM,
		AT_TO
	};
	/* These follow CUPTI's directions, and are migrations of unified memory. */
	static const char *const migrations[] = {"Memcpy HtoD (Unified Memory)",
						 "Memcpy DtoH (Unified Memory)",
						 "Memcpy DtoD (Unified Memory)"};
	unsigned direction = (unsigned)number_at(reader, AT_DIRECTION, UINT_MAX);
	const char *name =
		transfer_copy_name(direction, memory_at(reader, AT_FROM), memory_at(reader, AT_TO));
	if (direction - DIRECTION_COUNT < ARRAY_LENGTH(migrations))
		name = migrations[direction - DIRECTION_COUNT];
	struct spool_signature signature = signature_of(KPROF__KIND__KIND_MEMCPY, name);
	return add_record(reader, &signature, number_at(reader, AT_BYTES, INT64_MAX));
}

static int take_memset(struct reader *reader)
{
	const char *name = transfer_memset_name(memory_at(reader, AT_GPU_DETAILS + 1));
	struct spool_signature signature = signature_of(KPROF__KIND__KIND_MEMSET, name);
	return add_record(reader, &signature, number_at(reader, AT_GPU_DETAILS, INT64_MAX));
}

/* cudaLaunchKernel_v7000 loses the release that brought it. The _v2 of cuMemcpy_v2 is its name. */
static int add_call(struct reader *reader, Kprof__Kind kind)
{
	const char *name = text_at(reader, AT_DETAILS);
	struct spool_signature signature = signature_of(kind, name);
	const char *ending = strrchr(name, '_');
	uint64_t release;
	if (ending && ending[1] == 'v' &&
	    text_parse_unsigned(ending + 2, UINT32_MAX, &release) == 0 && release >= 1000)
		signature.name_bytes = (size_t)(ending - name);
	return add_record(reader, &signature, VALUE_UNKNOWN);
}

static int take_call(struct reader *reader)
{
	return add_call(reader, KPROF__KIND__KIND_LAUNCH);
}

static int take_sync(struct reader *reader)
{
	return add_call(reader, KPROF__KIND__KIND_SYNC);
}

static int take_range(struct reader *reader)
{
	struct buffer *name = &reader->name;
	const char *text = text_at(reader, AT_DETAILS);
	buffer_clear(name);
	buffer_append(name, text, strlen(text) + 1);
	if (name->failed)
		return -ENOMEM;
	/* The daemon would do this too, but the spool must not hold a name for each call. */
	name->length = range_name_strip((char *)name->data);
	const char *domain = text_at(reader, AT_DETAILS + 1);
	const struct spool_signature signature = {.kind = KPROF__KIND__KIND_RANGE,
						  .category = *domain ? domain : "nvtx",
						  .name = name->data,
						  .name_bytes = name->length,
						  .shape = shape_none};
	return add_record(reader, &signature, VALUE_UNKNOWN);
}

static int take_origin(struct reader *reader)
{
	uint64_t origin_ns = number_at(reader, 0, LIMIT_TIME_NS);
	spool_facts(reader->spool)->origin_ns = origin_ns == VALUE_UNKNOWN ? 0 : origin_ns;
	return 0;
}

static int take_host(struct reader *reader)
{
	return copy_text(reader, 0, spool_facts(reader->spool)->host);
}

static int take_rank(struct reader *reader)
{
	struct spool_process *process;
	uint64_t rank;
	if (text_parse_unsigned(text_at(reader, 1), INT32_MAX, &rank) < 0)
		return 0;
	int rc = spool_process(reader->spool, process_at(reader, 0), &process);
	if (rc == 0)
		process->rank = rank;
	return rc;
}

static int take_graph_launch(struct reader *reader)
{
	struct spool_process *process;
	int rc = spool_process(reader->spool, process_at(reader, 0), &process);
	if (rc < 0)
		return rc;
	uint64_t end_ns = number_at(reader, 1, LIMIT_TIME_NS);
	if (end_ns != VALUE_UNKNOWN && end_ns > process->opaque_graphs_end_ns)
		process->opaque_graphs_end_ns = end_ns;
	process->opaque_graph_launches++;
	return 0;
}

static int take_marks(struct reader *reader)
{
	static const char name[] = "NVTX marks";
	passed_over_add(&spool_facts(reader->spool)->unused, name, strlen(name),
			number_at(reader, 0, INT64_MAX));
	return 0;
}

static int take_any_call(struct reader *reader)
{
	spool_facts(reader->spool)->gpu_advice = "CUDA was traced, and no GPU work was recorded";
	return 0;
}

static int take_diagnostic(struct reader *reader)
{
	const char *text = text_at(reader, 0);
	spool_declare_loss(reader->spool, text, strlen(text));
	return 0;
}

#define LIMIT_AT(field) offsetof(Kprof__DeviceLimits, field)

static const size_t limit_offsets[] = {
	LIMIT_AT(compute_major),
	LIMIT_AT(compute_minor),
	LIMIT_AT(multiprocessors),
	LIMIT_AT(warp_size),
	LIMIT_AT(threads_per_block),
	LIMIT_AT(threads_per_multiprocessor),
	LIMIT_AT(blocks_per_multiprocessor),
	LIMIT_AT(registers_per_block),
	LIMIT_AT(registers_per_multiprocessor),
	LIMIT_AT(shared_bytes_per_block),
	LIMIT_AT(shared_bytes_per_block_optin),
	LIMIT_AT(shared_bytes_per_multiprocessor),
};

/* They follow a pid and an ordinal. The limits are those of limit_offsets. */
#define DEVICE_COLUMNS                                                                  \
	"{name}, 'GPU-' || nullif(replace({uuid}, 'GPU-', ''), ''), {computeMajor},"    \
	"{computeMinor}, {smCount}, {threadsPerWarp}, {maxThreadsPerBlock},"            \
	"{maxWarpsPerSm} * {threadsPerWarp}, {maxBlocksPerSm}, {maxRegistersPerBlock}," \
	"{maxRegistersPerSm}, {maxShmemPerBlock}, {maxShmemPerBlockOptin}, {maxShmemPerSm} "

static int take_device(struct reader *reader)
{
	struct spool_device device = {.process = (uint32_t)number_at(reader, 0, ID_MASK),
				      .ordinal = (uint32_t)number_at(reader, 1, UINT32_MAX),
				      .limits = KPROF__DEVICE_LIMITS__INIT};
	for (size_t i = 0; i < ARRAY_LENGTH(limit_offsets); i++)
		spool_set_limit(&device, limit_offsets[i],
				number_at(reader, 4 + (int)i, UINT32_MAX));
	int rc = copy_text(reader, 2, device.name);
	if (rc == 0)
		rc = copy_text(reader, 3, device.uuid);
	return rc < 0 ? rc : spool_add_device(reader->spool, &device);
}

/*
 * Tables and columns come and go with the release, and with what was traced. A query is run only if
 * its table, which it calls t, is there. {column} is NULL if t has no such column, and
 * {table column column} is a table of just those columns, empty if any of them is missing.
 */
#define STRING_OF(id) "LEFT JOIN {" STRINGS " id value} s ON s.id = " id " "
#define RECORDS_IN(table) \
	"SELECT globalPid >> 24, correlationId FROM {" table " globalPid correlationId} "
#define CALLING_THREADS \
	"(SELECT DISTINCT globalTid FROM {" CALLS " globalTid} WHERE globalTid NOT NULL) "
#define DEVICE_MAP "{" CUDA_DEVICES " pid cudaId gpuId}"

/* clang-format off */
static const struct query {
	const char *table;
	row_fn *take;
	const char *sql;
} queries[] = {
	{"TARGET_INFO_SESSION_START_TIME", take_origin,
	 "SELECT {utcEpochNs} FROM TARGET_INFO_SESSION_START_TIME t LIMIT 1"},
	{"TARGET_INFO_SYSTEM_ENV", take_host,
	 "SELECT {value} FROM TARGET_INFO_SYSTEM_ENV t WHERE {name} LIKE 'hostname' LIMIT 1"},
	/* Records have the number that CUDA gave a device in their process, which is not its id. */
	{GPUS, take_device,
	 "SELECT d.pid, d.cudaId, " DEVICE_COLUMNS "FROM " GPUS " t JOIN " DEVICE_MAP
	 " d ON d.gpuId = {id}"},
	{GPUS, take_device,
	 "SELECT NULL, {cuDevice} AS ordinal, " DEVICE_COLUMNS "FROM " GPUS " t "
	 "WHERE NOT EXISTS (SELECT 1 FROM " DEVICE_MAP " WHERE gpuId NOT NULL) "
	 "GROUP BY ordinal HAVING count(*) = 1"},
	{KERNELS, take_kernel,
	 "SELECT " GPU_COLUMNS "s.value, {gridX}, {gridY}, {gridZ}, {blockX}, {blockY}, {blockZ},"
	 "{registersPerThread}, {staticSharedMemory} + {dynamicSharedMemory}, {staticSharedMemory} "
	 "FROM " KERNELS " t LEFT JOIN " STRINGS " s ON s.id = t.demangledName"},
	{COPIES, take_copy,
	 "SELECT " GPU_COLUMNS "{bytes}, {copyKind}, {srcKind}, {dstKind} FROM " COPIES " t"},
	{MEMSETS, take_memset, "SELECT " GPU_COLUMNS "{bytes}, {memKind} FROM " MEMSETS " t"},
	{GRAPHS, take_graph_launch, "SELECT {globalPid}, {end} FROM " GRAPHS " t"},
	/* A call with a backtrace has two rows. min() picks the outer. */
	{CALLS, take_call,
	 "SELECT min(t.start), t.end, {globalTid} AS thread, {correlationId} AS call, s.value "
	 "FROM " CALLS " t " STRING_OF("{nameId}")
	 "WHERE call > 0 AND (thread >> 24, call) IN ("
	 RECORDS_IN(KERNELS) "UNION ALL " RECORDS_IN(COPIES) "UNION ALL "
	 RECORDS_IN(MEMSETS) "UNION ALL " RECORDS_IN(GRAPHS) ") GROUP BY thread, call"},
	/* Pushed and started ranges, also from NVTXT files. Event 75 names a domain. */
	{NVTX, take_range,
	 "SELECT t.start, t.end, {globalTid}, NULL, coalesce({text}, s.value), d.text, "
	 /* A started range belongs to its process, which matters if other threads make calls. */
	 "CASE WHEN t.eventType IN (60, 71) THEN "
	 "{globalTid} >> 24 IN (SELECT globalTid >> 24 FROM " CALLING_THREADS ") AND "
	 "{globalTid} NOT IN (SELECT min(globalTid) FROM " CALLING_THREADS
	 "GROUP BY globalTid >> 24 HAVING count(*) = 1) END "
	 "FROM " NVTX " t " STRING_OF("{textId}")
	 "LEFT JOIN (SELECT globalTid >> 24 AS process, domainId, min(text) AS text "
	 "FROM {" NVTX " globalTid domainId text eventType} WHERE eventType = 75 GROUP BY 1, 2) d "
	 "ON d.process = {globalTid} >> 24 AND d.domainId = {domainId} "
	 "WHERE t.eventType IN (59, 60, 70, 71)"},
	{CALLS, take_sync,
	 "SELECT DISTINCT t.start, t.end, {globalTid}, NULL, s.value "
	 "FROM " CALLS " t " STRING_OF("{nameId}") 
	 "WHERE {nameId} IN (SELECT id FROM {" STRINGS " id value} WHERE value GLOB '*Synchronize*')"},
	/* Event 39 names a thread, which is all that a report keeps of an MPI rank. */
	{NVTX, take_rank,
	 "SELECT {globalTid}, substr({text}, 10) FROM " NVTX " t "
	 "WHERE t.eventType = 39 AND {text} LIKE 'MPI Rank %'"},
	{NVTX, take_marks, "SELECT count(*) FROM " NVTX " t WHERE t.eventType IN (34, 69)"},
	{CALLS, take_any_call, "SELECT 1 FROM " CALLS " t LIMIT 1"},
	/* Severities 2 and 3 are warnings and errors. Samples of the CPU are not imported. */
	{"DIAGNOSTIC_EVENT", take_diagnostic,
	 "SELECT {text} AS words FROM DIAGNOSTIC_EVENT t WHERE {severity} IN (2, 3) "
	 "AND (words LIKE '%not all %' OR words LIKE '%dropped%' OR words LIKE '% lost%' "
	 "OR words LIKE '%overflow%' OR words LIKE '%incomplete%' OR words LIKE '%missing%' "
	 "OR words LIKE '%not been started correctly%' OR words LIKE '%could not be collected%') "
	 "AND (words LIKE '%CUDA%' OR words LIKE '%CUPTI%' OR words LIKE '%NVTX%' "
	 "OR NOT (words LIKE '%OS runtime%' OR words LIKE '%sampl%' OR words LIKE '%CPU%' "
	 "OR words LIKE '%symbol%' OR words LIKE '%sched%')) "
	 "ORDER BY words LIKE '%NVTX%', words LIMIT 1"},
};
/* clang-format on */

/* `words` is what stood between braces, and is cut up. */
static void expand(const struct reader *reader, const char *own_table, char *words,
		   sqlite3_str *sql)
{
	const char *first = strsep(&words, " ");
	if (!words) {
		bool present = sqlite_input_has(&reader->database, own_table, first);
		sqlite3_str_appendf(sql, present ? "t.%s" : "NULL", first);
		return;
	}
	const char *columns[8];
	size_t count = 0;
	bool present = true;
	for (; words; count++) {
		columns[count] = strsep(&words, " ");
		present &= sqlite_input_has(&reader->database, first, columns[count]);
	}
	for (size_t i = 0; i < count; i++)
		sqlite3_str_appendf(sql, "%s%s%s", i ? ", " : "(SELECT ", present ? "" : "NULL AS ",
				    columns[i]);
	sqlite3_str_appendf(sql, present ? " FROM %s)" : " WHERE 0)", first);
}

/* Returns the SQL of a query, or NULL if memory runs out. The caller frees it with sqlite3_free. */
static char *format_query(const struct reader *reader, const struct query *query)
{
	sqlite3_str *sql = sqlite3_str_new(NULL);
	for (const char *rest = query->sql; *rest;) {
		int length = (int)strcspn(rest, "{}");
		char words[128];
		if (rest[length] == '}') {
			snprintf(words, sizeof(words), "%.*s", length, rest);
			expand(reader, query->table, words, sql);
		} else {
			sqlite3_str_append(sql, rest, length);
		}
		rest += length + (rest[length] != 0);
	}
	return sqlite3_str_finish(sql);
}

static int run_query(struct reader *reader, const struct query *query)
{
	char *sql = format_query(reader, query);
	if (!sql)
		return spool_explain(-ENOMEM, reader->failure);
	int status = sqlite3_prepare_v2(reader->database.db, sql, -1, &reader->row, NULL);
	sqlite3_free(sql);

	int rc = 0;
	if (status == SQLITE_OK)
		while (rc == 0 && (status = sqlite3_step(reader->row)) == SQLITE_ROW)
			rc = query->take(reader);
	if (rc < 0)
		spool_explain(rc, reader->failure);
	else if (status != SQLITE_DONE)
		rc = sqlite_input_explain(&reader->database, query->table, reader->failure);
	sqlite3_finalize(reader->row);
	return rc;
}

/* Counts the rows of a table that may hold GPU work, launch calls or ranges in another layout. */
static int pass_over_table(struct reader *reader, const char *table)
{
	char *sql = sqlite3_mprintf("SELECT count(*) FROM \"%w\"", table);
	if (!sql)
		return spool_explain(-ENOMEM, reader->failure);
	sqlite3_stmt *query;
	int rc = 0;
	if (sqlite3_prepare_v2(reader->database.db, sql, -1, &query, NULL) != SQLITE_OK ||
	    sqlite3_step(query) != SQLITE_ROW)
		rc = sqlite_input_explain(&reader->database, "an unknown table", reader->failure);
	uint64_t rows = rc == 0 ? (uint64_t)sqlite3_column_int64(query, 0) : 0;
	sqlite3_finalize(query);
	sqlite3_free(sql);
	if (!rows)
		return rc;
	struct spool_facts *facts = spool_facts(reader->spool);
	passed_over_add(&facts->unknown, table, strlen(table), rows);
	facts->unknown_on_gpu = true;
	if (strstr(table, "KERNEL") && !strchr(table, '\n') && !reader->has_kernels)
		return failure_set(
			reader->failure, -ENOTSUP,
			"its kernels are in the table %s, which this kprof does not know", table);
	return 0;
}

static int pass_over_unknown_tables(struct reader *reader)
{
	static const char sql[] =
		"SELECT name FROM sqlite_master WHERE type = 'table' AND name != '" KERNELS "' "
		"AND (name GLOB 'CUPTI_ACTIVITY_KIND_*KERNEL*' OR name GLOB '" COPIES "?*' "
		"OR name GLOB '" MEMSETS "?*' OR name GLOB '" GRAPHS "?*' OR name GLOB '" CALLS
		"?*' "
		"OR name GLOB '" NVTX "?*' OR name GLOB '*_WORKLOAD') ORDER BY name";
	sqlite3_stmt *tables;
	int status = sqlite3_prepare_v2(reader->database.db, sql, -1, &tables, NULL);
	int rc = 0;
	if (status == SQLITE_OK)
		while (rc == 0 && (status = sqlite3_step(tables)) == SQLITE_ROW)
			rc = pass_over_table(reader,
					     (const char *)sqlite3_column_text(tables, 0) ?: "");
	if (rc == 0 && status != SQLITE_DONE)
		rc = sqlite_input_explain(&reader->database, "the list of tables", reader->failure);
	sqlite3_finalize(tables);
	return rc;
}

static bool is_export(const struct reader *reader)
{
	for (size_t i = 0; i < ARRAY_LENGTH(queries); i++)
		if (sqlite_input_has(&reader->database, queries[i].table, NULL))
			return true;
	return sqlite_input_has(&reader->database, STRINGS, NULL);
}

int nsys_read(struct input *input, struct spool *spool, struct failure *failure)
{
	struct reader reader = {.spool = spool, .failure = failure};
	spool_facts(spool)->gpu_advice = "Nsight Systems records it only with --trace=cuda";
	int rc = sqlite_input_open(&reader.database, input, failure);
	if (rc == 0 && !sqlite_input_has(&reader.database, STRINGS, NULL)) {
		enum producer producer = producer_of_tables(&reader.database);
		if (producer != PRODUCER_NONE)
			rc = producer_refuse(producer, failure);
	}
	if (rc == 0 && !is_export(&reader))
		rc = input_refuse(failure, "it is an SQLite database with other tables");
	if (rc == 0)
		rc = input_skip_rest(input);
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(queries); i++)
		if (sqlite_input_has(&reader.database, queries[i].table, NULL))
			rc = run_query(&reader, &queries[i]);
	if (rc == 0)
		rc = pass_over_unknown_tables(&reader);
	sqlite_input_close(&reader.database);
	buffer_release(&reader.name);
	return rc;
}
