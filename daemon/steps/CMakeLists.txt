add_library(kprof_steps STATIC idle_causes.c)
target_link_libraries(kprof_steps PUBLIC kprof_proto)
