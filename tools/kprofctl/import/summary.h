/* Prints the answer of `import`: a row for each source, the totals, and what was left out. */
#pragma once

#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/import/upload.h"
#include "tools/kprofctl/output/output.h"

#define SUMMARY_WARNINGS_MAX 20

enum summary_column {
	SUMMARY_FILE,
	SUMMARY_JOB,
	SUMMARY_RANK,
	SUMMARY_HOST,
	SUMMARY_PID,
	SUMMARY_RECORDS, /* a column for each kind */
	SUMMARY_DROPPED = SUMMARY_RECORDS + KIND_COUNT,
	SUMMARY_INVALID,
	SUMMARY_RESULT,
	SUMMARY_PASSED_OVER,
	SUMMARY_COLUMN_COUNT
};

/* It must not be moved in memory once it is started. Callers may read output.rows, and count in
 * ranks_from_names. */
struct summary {
	struct output output;
	struct output_column columns[SUMMARY_COLUMN_COUNT];
	Kprof__Coverage coverage;
	uint64_t losses[LOSS_CAUSE_COUNT];
	uint64_t new_records;
	uint64_t new_kernels;
	uint64_t repeats;
	uint64_t ranks_from_names;
	uint64_t further_warnings;
	struct caveat_list caveats;
};

void summary_start(struct summary *summary, enum format format);
/* Prints a source's row. `passed_over` is the file's count in its first row, and 0 in others. */
void summary_add(struct summary *summary, const char *path, const struct uploaded_source *source,
		 uint64_t passed_over);

/*
 * Adds a caveat with a code and a whole sentence. Caveats beyond SUMMARY_WARNINGS_MAX are only
 * counted.
 */
__attribute__((format(printf, 3, 4))) void summary_warn(struct summary *summary, const char *code,
							const char *format, ...);

/* Writes the totals and the coverage to stdout. Returns an exit status, and prints any error. */
int summary_finish(struct summary *summary);
void summary_release(struct summary *summary);
