kprof_unit_test(finder kprof_steps)
kprof_unit_test(idle_causes kprof_steps)
kprof_unit_test(record_list kprof_steps)
kprof_unit_test(step_parts kprof_steps)
