/*
 * bench_rows FILE STREAM SOURCES RECORDS ROWS_PER_STATEMENT: the store that kprof did not build, a
 * row per record. It gets the records of bench_feed, with names and shapes already numbered. Only
 * SQLite's own time counts.
 */
#include <sqlite3.h>

#include "tests/bench/programs/stream.h"

#define TRANSACTION_ROWS 100000
#define FIELDS 8

static struct launch launches[TRANSACTION_ROWS];

static void run(sqlite3 *db, const char *sql)
{
	expect(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, sql);
}

static sqlite3_stmt *prepare_insert(sqlite3 *db, size_t rows)
{
	sqlite3_str *text = sqlite3_str_new(db);
	sqlite3_str_appendall(text, "INSERT OR FAIL INTO records VALUES ");
	for (size_t i = 0; i < rows; i++)
		sqlite3_str_appendf(text, "%s(?, ?, ?, ?, ?, ?, ?, ?)", i ? ", " : "");
	char *sql = sqlite3_str_finish(text);
	sqlite3_stmt *insert;
	expect(sqlite3_prepare_v2(db, sql, -1, &insert, NULL) == SQLITE_OK, "prepare to insert");
	sqlite3_free(sql);
	return insert;
}

static void store(sqlite3 *db, sqlite3_stmt *insert, uint64_t source, size_t count)
{
	int parameters = sqlite3_bind_parameter_count(insert);
	int bound = 0;
	run(db, "BEGIN");
	for (const struct launch *launch = launches; launch < launches + count; launch++) {
		const struct step *step = launch->step;
		const uint64_t fields[FIELDS] = {
			source,           step->name,          step->shape_number,
			launch->start_ns, launch->duration_ns, 0,
			step->stream,     launch->correlation};
		for (size_t i = 0; i < FIELDS; i++)
			sqlite3_bind_int64(insert, ++bound, (int64_t)fields[i]);
		if (bound < parameters)
			continue;
		expect(sqlite3_step(insert) == SQLITE_DONE, "insert");
		sqlite3_reset(insert);
		bound = 0;
	}
	expect(bound == 0, "fill the last statement");
	run(db, "COMMIT");
}

int main(int argc, char **argv)
{
	expect(argc == 6, "run without FILE STREAM SOURCES RECORDS ROWS_PER_STATEMENT");
	const struct trace *trace = trace_load(argv[2]);
	uint64_t records = number_of(argv[4]);
	sqlite3 *db;
	expect(sqlite3_open_v2(argv[1], &db,
			       SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
			       NULL) == SQLITE_OK,
	       "open the file");
	run(db, "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
		"PRAGMA cache_size = -16384; CREATE TABLE records"
		" (source, name, shape, start_ns, duration_ns, device, stream, correlation)");
	sqlite3_stmt *insert = prepare_insert(db, number_of(argv[5]));

	uint64_t count = 0;
	uint64_t total_ns = 0;
	uint64_t cpu_ns = 0;
	for (uint64_t source = 0; source < number_of(argv[3]); source++) {
		struct stream stream = stream_begin(trace, source, STREAM_EPOCH_NS);
		while (stream.count < records) {
			size_t made = 0;
			while (made < TRANSACTION_ROWS && stream.count < records)
				launches[made++] = stream_next(&stream);
			uint64_t before_ns = process_cpu_ns();
			store(db, insert, source, made);
			cpu_ns += process_cpu_ns() - before_ns;
		}
		count += stream.count;
		total_ns += stream.total_ns;
	}
	sqlite3_finalize(insert);
	uint64_t closing_ns = process_cpu_ns();
	expect(sqlite3_close(db) == SQLITE_OK, "close the file");
	cpu_ns += process_cpu_ns() - closing_ns;
	print_result(count, total_ns, cpu_ns);
	return EXIT_SUCCESS;
}
