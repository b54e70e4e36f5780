add_library(bench_stream STATIC programs/stream.c)
add_custom_target(bench_programs)
add_dependencies(bench_programs kprofd kprofctl)

function(bench_program name source)
  add_executable(bench_${name} programs/${source})
  target_link_libraries(bench_${name} PRIVATE ${ARGN})
  add_dependencies(bench_programs bench_${name})
endfunction()

target_link_libraries(bench_stream PUBLIC kprof_proto)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
add_library(bench_source STATIC programs/source.c)
target_link_libraries(bench_source PUBLIC bench_stream kprof_sender)
bench_program(feed feed.c bench_source)
bench_program(devices devices.c bench_source)
bench_program(history history.c bench_source)
bench_program(nodes nodes.c bench_source)
bench_program(steps steps.c bench_source)
bench_program(rows rows.c bench_stream PkgConfig::SQLITE)
bench_program(durations durations.c bench_stream)
bench_program(job job.c bench_stream kprof)
bench_program(ranges ranges.c kprof Threads::Threads)

if(KPROF_HAVE_CUPTI)
  # In a folder of its own, so that nothing finds it by accident.
  add_library(bench_cupti SHARED programs/idle_cupti.c)
  target_link_libraries(bench_cupti PUBLIC cupti_headers)
  set_target_properties(bench_cupti PROPERTIES OUTPUT_NAME cupti SUFFIX .so.13
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
  # libkprof starts CUPTI only where a driver is loaded.
  add_library(bench_driver SHARED programs/idle_driver.c)
  target_link_libraries(bench_driver PUBLIC cupti_headers)
  set_target_properties(bench_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
  bench_program(buffers buffers.c bench_stream bench_cupti bench_driver kprof)
  target_link_options(bench_buffers PRIVATE LINKER:--no-as-needed)
endif()
