/* Migrating a file, and reading one that is not migrated, with two made-up later versions. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/schema.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

static enum {
	SMOOTHLY,
	WITH_AN_ERROR,
	WITH_A_KILL
} ending;

static void interrupt(sqlite3_context *context, int count, sqlite3_value **arguments)
{
	(void)count;
	(void)arguments;
	/* What is half done is on the disk, too. */
	sqlite3_db_cacheflush(sqlite3_context_db_handle(context));
	if (ending == WITH_A_KILL)
		raise(SIGKILL);
	if (ending == WITH_AN_ERROR)
		sqlite3_result_error(context, "interrupted", -1);
}

static int migrate(const char *path)
{
	char *script;
	ck_assert_int_gt(
		asprintf(
			&script,
			"%s ALTER TABLE blocks ADD COLUMN weight DEFAULT 3; PRAGMA user_version = %d;"
			" CREATE TABLE extras (n); INSERT INTO extras VALUES (7); SELECT interrupt();"
			" PRAGMA user_version = %d;",
			schema_script, SCHEMA_VERSION + 1, SCHEMA_VERSION + 2),
		0);
	struct db db;
	db_open(&db, path, SQLITE_OPEN_READWRITE);
	sqlite3_create_function(db.handle, "interrupt", 0, SQLITE_UTF8, NULL, interrupt, NULL,
				NULL);
	int rc = schema_migrate(&db, script);
	db_close(&db);
	free(script);
	return rc;
}

/* Reads the file as the release with those two versions would. */
static void check_file(const struct fixture *fixture, bool migrated)
{
	struct snapshot snapshot = {0};
	struct db *db = &snapshot.db;
	db_open(db, fixture->path, SQLITE_OPEN_READWRITE);
	snapshot.version = DB_VALUE(db, "PRAGMA user_version");
	ck_assert_int_eq(snapshot.version, SCHEMA_VERSION + 2 * migrated);
	ck_assert_int_eq(DB_VALUE(db, "SELECT count(*) FROM sqlite_master"
				      " WHERE name = 'extras' OR sql LIKE '%weight%'"),
			 migrated ? 2 : 0);

	const char *column = snapshot_sql(&snapshot, SCHEMA_VERSION + 1,
					  "SELECT sum(count * weight) FROM blocks",
					  "SELECT sum(count * 3) FROM blocks");
	ck_assert_int_eq(DB_VALUE(db, column), 300);
	const char *table = snapshot_sql(&snapshot, SCHEMA_VERSION + 2,
					 "SELECT n FROM extras WHERE n > ?", SQL_NO_ROWS);
	ck_assert_int_eq(DB_VALUE(db, table, DB_INT(1)), migrated ? 7 : 0);
	ck_assert_int_eq(db->failure.code, 0);
	db_close(db);
	fixture_check_integrity(fixture);
}

START_TEST(a_migration_that_fails_or_is_killed_leaves_the_file_as_it_was_and_is_run_again)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	ck_assert_int_eq(
		fixture_send(&fixture, (struct test_batch){1, 1, .count = 100}, &(struct sums){0}),
		0);
	fixture_close(&fixture);

	pid_t child = fork();
	ending = WITH_A_KILL;
	if (child == 0)
		_exit(migrate(fixture.path));
	int status;
	ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
	check_file(&fixture, false);

	ending = WITH_AN_ERROR;
	ck_assert_int_lt(migrate(fixture.path), 0);
	check_file(&fixture, false);

	ending = SMOOTHLY;
	for (int again = 0; again < 2; again++) {
		ck_assert_int_eq(migrate(fixture.path), 0);
		check_file(&fixture, true);
	}
	fixture_destroy(&fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(
		tests,
		a_migration_that_fails_or_is_killed_leaves_the_file_as_it_was_and_is_run_again);
}
