/* The way from one format to the next, with two made-up steps. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/store/sqlite/schema.h"
#include "tests/unit/store/bench.h"
#include "tests/unit/unit.h"

static enum {
	SMOOTHLY,
	WITH_AN_ERROR,
	WITH_A_KILL
} ending;

static void add_column(struct db *db)
{
	db_script(db, "ALTER TABLE blocks ADD COLUMN doubled; UPDATE blocks SET doubled = count");
}

static void double_it(struct db *db)
{
	db_script(db, "UPDATE blocks SET doubled = 2 * doubled");
	/* What is half done is on the disk, too. */
	sqlite3_db_cacheflush(db->handle);
	if (ending == WITH_A_KILL)
		raise(SIGKILL);
	if (ending == WITH_AN_ERROR)
		db_script(db, "UPDATE nowhere SET nothing = 1");
}

static migration *const migrations[SCHEMA_VERSION + 2] = {
	[SCHEMA_VERSION - 1] = add_column,
	[SCHEMA_VERSION] = double_it,
};

static int migrate(const char *path)
{
	struct db db;
	db_open(&db, path, SQLITE_OPEN_READWRITE);
	int rc = schema_migrate(&db, migrations);
	db_close(&db);
	return rc;
}

static void check_file(const struct bench *bench, int steps_taken, int64_t doubled)
{
	struct db db;
	db_open(&db, bench->path, SQLITE_OPEN_READWRITE);
	ck_assert_int_eq(DB_VALUE(&db, "PRAGMA user_version"), SCHEMA_VERSION + steps_taken);
	ck_assert_int_eq(DB_VALUE(&db, "SELECT sum(doubled) FROM blocks"), doubled);
	db_close(&db);
	bench_check_integrity(bench);
}

START_TEST(a_step_that_fails_or_is_killed_leaves_the_version_before_and_is_taken_again)
{
	struct bench bench;
	bench_make(&bench, (struct retention){0});
	ck_assert_int_eq(bench_open(&bench), 0);
	ck_assert_int_eq(bench_send(&bench, (struct parcel){1, 1, .count = 100}, &(struct sums){0}),
			 0);
	bench_close(&bench);

	pid_t child = fork();
	ending = WITH_A_KILL;
	if (child == 0)
		_exit(migrate(bench.path));
	int status;
	ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
	check_file(&bench, 1, 100);

	ending = WITH_AN_ERROR;
	ck_assert_int_lt(migrate(bench.path), 0);
	check_file(&bench, 1, 100);

	ending = SMOOTHLY;
	for (int again = 0; again < 2; again++) {
		ck_assert_int_eq(migrate(bench.path), 0);
		check_file(&bench, 2, 200);
	}
	bench_destroy(&bench);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests,
		       a_step_that_fails_or_is_killed_leaves_the_version_before_and_is_taken_again);
}
