/* Losses and changes of state that pile up while no batch can be queued. */
#include <string.h>

#include "client-lib/sender/notes.h"
#include "tests/unit/unit.h"

#define TRACING KPROF__TRACING_STATE__STATE_TRACING
#define MINUTES 20000
#define CHANGES 5000

static struct notes notes;

START_TEST(every_minute_with_losses_has_its_exact_count_or_lies_in_a_gap)
{
	static uint64_t lost[MINUTES], booked[MINUTES];
	static bool in_gap[MINUTES];
	uint64_t random = (uint64_t)_i;
	const size_t additions[] = {100, 1000, 5000, 100000};
	for (size_t i = 0; i < additions[_i]; i++) {
		uint64_t time_ns = unit_random(&random) % (MINUTES * MINUTE_NS);
		lost[time_ns / MINUTE_NS] += 3;
		loss_ledger_add(&notes.losses, (struct lost_records){i % 4, 3, time_ns, time_ns});
		ck_assert_uint_le(notes.losses.count, LOSS_LEDGER_MAX);
	}
	size_t gaps = 0;
	while (!notes_empty(&notes)) {
		Kprof__Batch batch = KPROF__BATCH__INIT;
		notes_attach(&notes, &batch);
		ck_assert_uint_le(batch.n_losses, LIMIT_BATCH_NOTES);
		for (size_t i = 0; i < batch.n_losses; i++)
			booked[batch.losses[i]->time_ns / MINUTE_NS] += batch.losses[i]->count;
		for (size_t i = 0; i < batch.n_states; i += 2, gaps++)
			for (uint64_t minute = batch.states[i]->time_ns / MINUTE_NS;
			     minute * MINUTE_NS < batch.states[i + 1]->time_ns; minute++)
				in_gap[minute] = true;
		notes_remove_attached(&notes);
	}
	uint64_t total = 0;
	for (size_t minute = 0; minute < MINUTES; minute++) {
		ck_assert(in_gap[minute] || booked[minute] == lost[minute]);
		total += booked[minute];
	}
	ck_assert_uint_eq(total, 3 * additions[_i]);
	ck_assert_int_eq(gaps > 0, additions[_i] > LOSS_LEDGER_MAX);
}

/* The state at that time, as the daemon would store it. */
static Kprof__TracingState state_at(uint64_t time_ns)
{
	size_t i = 0;
	while (i < notes.states.count && notes.states.changes[i]->time_ns <= time_ns)
		i++;
	if (i == 0)
		return TRACING;
	Kprof__TracingState state = notes.states.changes[i - 1]->state;
	bool resumed = i < notes.states.count && notes.states.changes[i]->state == TRACING;
	return state == KPROF__TRACING_STATE__STATE_SILENT && resumed ? TRACING : state;
}

START_TEST(merged_changes_of_state_hide_no_gap_and_keep_a_long_time_of_tracing)
{
	static Kprof__TracingState states[CHANGES];
	static uint64_t times_ns[CHANGES];
	uint64_t random = (uint64_t)_i;
	uint64_t now_ns = 1;
	for (size_t i = 0; i < CHANGES; i++) {
		states[i] = unit_random(&random) % 5;
		if (i == CHANGES / 2 || (_i == 0 && i % 2 == 0))
			states[i] = TRACING;
		times_ns[i] = now_ns;
		now_ns += i == CHANGES / 2 ? HOUR_NS : 1 + unit_random(&random) % SECOND_NS;
		ck_assert_int_eq(state_log_add(&notes.states, states[i], times_ns[i], "why"), 0);
	}
	ck_assert_uint_le(notes.states.count, STATE_LOG_MAX);
	for (size_t i = 0; i + 1 < CHANGES; i++) {
		bool idle =
			states[i] == KPROF__TRACING_STATE__STATE_SILENT && states[i + 1] == TRACING;
		Kprof__TracingState kept = state_at(times_ns[i]);
		if (states[i] != TRACING && !idle)
			ck_assert(kept == states[i] || kept == KPROF__TRACING_STATE__STATE_PARTIAL);
	}
	ck_assert_int_eq(state_at(times_ns[CHANGES / 2] + MINUTE_NS), TRACING);
	const Kprof__StateChange *last = notes.states.changes[notes.states.count - 1];
	ck_assert_int_eq(last->state, states[CHANGES - 1]);
	ck_assert_uint_eq(last->time_ns, times_ns[CHANGES - 1]);
	ck_assert_str_eq(last->reason, "why");
	notes_clear(&notes);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_minute_with_losses_has_its_exact_count_or_lies_in_a_gap, 0,
			    4);
	tcase_add_loop_test(
		tests, merged_changes_of_state_hide_no_gap_and_keep_a_long_time_of_tracing, 0, 4);
}
