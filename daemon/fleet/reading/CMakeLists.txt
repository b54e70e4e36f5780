target_sources(kprof_daemon PRIVATE job_rows.c merged_hours.c nodes.c reading.c times.c where.c)
