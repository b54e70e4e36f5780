/*
 * Keeps the store's clock. What counts as time that has passed:
 *
 *     while a daemon runs          its steady clock
 *     between daemons, one boot    the less of the steady clock and the wall clock
 *     across a reboot              nothing
 *
 * A node that was off for a month cannot be told from one whose clock is a month ahead, so it keeps
 * its data a month longer. Daemons that share a file each take the later of their own value and the
 * file's, so time is not counted twice.
 */
#include "daemon/store/write/age_clock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* An idle daemon writes only this often, so a reboot may lose this much age. */
#define SAVE_INTERVAL_NS HOUR_NS
/* The clocks are not read at the same instant, so a smaller difference is no step. */
#define MIN_STEP_NS ((int64_t)(2 * SECOND_NS))
/* Any reboot leaves some time uncounted, and less than this is not worth a line in the log. */
#define MIN_DOWNTIME_NS ((int64_t)(2 * SAVE_INTERVAL_NS))

static uint64_t boot;

static void read_boot(void)
{
	char id[64];
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	ssize_t bytes = read(fd, id, sizeof(id));
	close(fd);
	if (bytes > 0)
		boot = XXH3_64bits(id, (size_t)bytes);
}

struct store_time store_time_now(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_boot);
	return (struct store_time){clock_wall_ns(), clock_steady_ns(), boot};
}

static uint64_t elapsed_ns(uint64_t from_ns, uint64_t to_ns)
{
	return to_ns > from_ns ? to_ns - from_ns : 0;
}

/*
 * Version 1 has arrivals by the wall clock. Either that or today's may be ahead, so the earlier of
 * the two is taken, and rows are at worst kept too long.
 */
static uint64_t first_value_ns(struct db *db, uint64_t wall_ns)
{
	return (uint64_t)DB_VALUE(
		db, "SELECT max(1, min(?1, coalesce(max(arrival_ns), ?1))) FROM sources",
		DB_INT(wall_ns));
}

static void resume(struct age_clock *clock, const struct age_clock *saved, struct store_time time)
{
	bool same_boot = time.boot && time.boot == saved->time.boot;
	uint64_t passed_ns = 0;
	int64_t step_ns = (int64_t)(time.wall_ns - saved->time.wall_ns);
	/* A container may have a steady clock of its own, so the wall clock has to agree. */
	if (same_boot) {
		passed_ns = MIN(elapsed_ns(saved->time.steady_ns, time.steady_ns),
				elapsed_ns(saved->time.wall_ns, time.wall_ns));
		step_ns -= (int64_t)(time.steady_ns - saved->time.steady_ns);
	}
	clock->now_ns = saved->now_ns + passed_ns;
	if (step_ns <= -MIN_STEP_NS || step_ns >= (same_boot ? MIN_STEP_NS : MIN_DOWNTIME_NS))
		clock->step_ns = step_ns;
}

static void run_on(struct age_clock *clock, struct store_time time)
{
	uint64_t passed_ns = elapsed_ns(clock->time.steady_ns, time.steady_ns);
	int64_t step_ns = (int64_t)(time.wall_ns - clock->time.wall_ns - passed_ns);
	clock->now_ns += passed_ns;
	if (llabs(step_ns) >= MIN_STEP_NS)
		clock->step_ns += step_ns;
}

void age_clock_advance(struct age_clock *clock, struct db *db, struct store_time time)
{
	struct age_clock saved = {0};
	sqlite3_stmt *query = DB_QUERY(
		db, "SELECT clock_ns, clock_wall_ns, clock_steady_ns, clock_boot FROM meta");
	while (db_row(db, query))
		saved = (struct age_clock){.now_ns = db_unsigned(query, 0),
					   .time = {db_unsigned(query, 1), db_unsigned(query, 2),
						    db_unsigned(query, 3)}};
	if (db->failure.code)
		return;

	if (clock->now_ns)
		run_on(clock, time);
	else if (saved.now_ns)
		resume(clock, &saved, time);
	else
		clock->now_ns = first_value_ns(db, time.wall_ns);
	clock->now_ns = MAX(clock->now_ns, saved.now_ns);
	clock->time = time;
	clock->must_save = !saved.now_ns || time.boot != saved.time.boot || clock->step_ns ||
			   clock->now_ns - saved.now_ns >= SAVE_INTERVAL_NS;
	clock->changes_at_begin = sqlite3_total_changes(db->handle);
}

void age_clock_save(const struct age_clock *clock, struct db *db)
{
	if (clock->must_save || sqlite3_total_changes(db->handle) != clock->changes_at_begin)
		DB_RUN(db,
		       "UPDATE meta SET clock_ns = ?, clock_wall_ns = ?, clock_steady_ns = ?,"
		       " clock_boot = ?",
		       DB_INT(clock->now_ns), DB_INT(clock->time.wall_ns),
		       DB_INT(clock->time.steady_ns), DB_INT(clock->time.boot));
}
