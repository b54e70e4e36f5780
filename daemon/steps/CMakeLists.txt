add_library(kprof_steps STATIC
  cut_by_graphs.c
  cut_by_marks.c
  cut_by_patterns.c
  finder.c
  finder_state.c
  idle_causes.c
  interruptions.c
  main_stream.c
  pattern.c
  pattern_search.c
  record_list.c
  step_parts.c
  timeline.c)
kprof_vectorize(record_list.c)
target_link_libraries(kprof_steps PUBLIC kprof_proto PRIVATE kprof_names)
