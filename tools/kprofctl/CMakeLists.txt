# Everything but main, so that unit tests can link it.
add_library(kprofctl_core STATIC
  cli/filter_list.c
  cli/help.c
  cli/invocation.c
  cli/report.c
  cli/suggest.c
  cli/times.c
  commands/import.c
  commands/list.c
  commands/query.c
  commands/trace.c
  import/progress.c
  import/summary.c
  output/cell.c
  output/coverage.c
  output/csv.c
  output/escape.c
  output/json.c
  output/losses.c
  output/output.c
  output/spell.c
  output/table.c
  output/table_layout.c
  output/units.c
  rows/fields.c
  rows/group_rows.c
  rows/groups.c
  rows/no_match.c
  rows/view.c
  session/answer.c
  session/installation.c
  session/private_daemon.c
  session/session.c)
add_subdirectory(import)
target_link_libraries(kprofctl_core PUBLIC kprof_proto kprof_import)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(session/installation.c PROPERTIES
  COMPILE_DEFINITIONS LIB_FROM_BIN="${lib_from_bin}")

add_executable(kprofctl main.c)
target_link_libraries(kprofctl PRIVATE kprofctl_core)
install(TARGETS kprofctl)
