add_executable(crowd crowd.c)
target_link_libraries(crowd PRIVATE kprof_proto)
