target_sources(kprof_daemon PRIVATE sender.c deletions.c page.c)
