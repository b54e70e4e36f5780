/* The commands of the client program. Each takes the words that follow it. */
#pragma once

#include <kprof.h>
#include <stdbool.h>

/* Ends the program with status 99 unless the condition holds. */
#define EXPECT(condition) ((condition) ? (void)0 : client_fail(#condition))
_Noreturn void client_fail(const char *what);
uint64_t client_number(const char *word);

/* Records a kernel that starts now, and adds the result to the tally. */
void workload_kernel(const char *name, uint64_t duration_ns);
/* Runs that many threads to their end. Each gets the address of its index. */
void workload_in_threads(unsigned count, void *(*run)(void *index));

void workload_record(char **words);
void workload_minutes(char **words);
void workload_threads(char **words);
void workload_churn(char **words);
void workload_distinct(char **words);
void workload_long_name(char **words);
void workload_bad(char **words);
void workload_sample(char **words);
void workload_background(char **words);
void workload_join(char **words);
void workload_tally(char **words);

void hazard_forks(char **words);
void hazard_close_all(char **words);
void hazard_signals(char **words);
void hazard_record_at_exit(char **words);

void limits_become(char **words);
void limits_forbid_threads(char **words);
void limits_forbid_memory(char **words);
void limits_lift(char **words);
void limits_print_cost(char **words);
void limits_exit_abruptly(char **words);

void host_begin(char **words);
void host_end(char **words);
void host_metric(char **words);
void host_timed(char **words);
void host_measured(char **words);
void host_collect(char **words);
void host_nest(char **words);
void host_profile(char **words);
void host_result(char **words);
void host_check_cupti(char **words);
/* Only in a build with the stand-in. */
void host_cuda(char **words);
void host_launch(char **words);
void host_event(char **words);
