target_sources(kprof_daemon PRIVATE sender.c deletions.c omissions.c pace.c page.c replica.c)
