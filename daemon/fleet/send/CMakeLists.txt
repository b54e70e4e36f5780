target_sources(kprof_daemon PRIVATE sender.c deletions.c node_report.c omissions.c pace.c page.c replica.c round.c)
