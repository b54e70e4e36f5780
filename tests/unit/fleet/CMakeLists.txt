kprof_unit_test(pace kprof_daemon)
