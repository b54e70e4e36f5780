add_library(kprof_counters STATIC counters.c ranking.c)
target_link_libraries(kprof_counters PUBLIC kprof_store kprof_names PRIVATE Threads::Threads m)

target_sources(kprof_daemon PRIVATE metrics.c page.c silent_jobs.c)
target_link_libraries(kprof_daemon PRIVATE kprof_counters kprof_httpd)
