kprof_unit_test(helpers kprof_daemon Threads::Threads)
