# Everything but main, so that unit tests can link it.
add_library(kprofctl_core STATIC
  cli/filter_list.c
  cli/help.c
  cli/invocation.c
  cli/report.c
  cli/times.c
  commands/clear.c
  commands/diff.c
  commands/doctor.c
  commands/export.c
  commands/fleet.c
  commands/flush.c
  commands/import.c
  commands/list.c
  commands/overview.c
  commands/pause.c
  commands/query.c
  commands/ranges.c
  commands/resume.c
  commands/run.c
  commands/status.c
  commands/stragglers.c
  commands/top.c
  commands/trace.c
  commands/web.c
  diff/comparison.c
  diff/diff_rows.c
  diff/name_forms.c
  diff/pairing.c
  doctor/check_daemon.c
  doctor/check_gpu.c
  doctor/check_variables.c
  doctor/findings.c
  doctor/gpu_probe.c
  export/destination.c
  export/timeline.c
  export/tracks.c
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
  rows/busy.c
  rows/charts.c
  rows/fields.c
  rows/group_rows.c
  rows/groups.c
  rows/metric_columns.c
  rows/no_match.c
  rows/orders.c
  rows/question.c
  rows/source_warnings.c
  rows/sources.c
  rows/view.c
  run/program.c
  run/summary.c
  run/variables.c
  run/witness.c
  session/answer.c
  session/descriptors.c
  session/installation.c
  session/private_daemon.c
  session/session.c
  stragglers/members.c
  stragglers/suspects.c
  top/controls.c
  top/screen.c)
add_subdirectory(import)
add_subdirectory(web)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
target_link_libraries(kprofctl_core PRIVATE PkgConfig::NCURSES)
target_link_libraries(kprofctl_core PUBLIC kprof_proto ${CMAKE_DL_LIBS} kprof_import)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(session/installation.c PROPERTIES
  COMPILE_DEFINITIONS LIB_FROM_BIN="${lib_from_bin}")

add_executable(kprofctl main.c)
target_link_libraries(kprofctl PRIVATE kprofctl_core)
install(TARGETS kprofctl)
