foreach(name autotuner compiler custom_tracer page_faults)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE kprof Threads::Threads)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
