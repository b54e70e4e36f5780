add_library(kprof_occupancy STATIC occupancy.c)
target_link_libraries(kprof_occupancy PUBLIC kprof_proto)
