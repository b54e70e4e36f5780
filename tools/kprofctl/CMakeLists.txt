# Everything but main, so that unit tests can link it.
add_library(kprofctl_core STATIC
  command_list.c
  cli/command_text.c
  cli/filter_list.c
  cli/help.c
  cli/invocation.c
  cli/times.c
  commands/changes.c
  commands/clear.c
  commands/diff.c
  commands/doctor.c
  commands/explain.c
  commands/export.c
  commands/fleet.c
  commands/flush.c
  commands/idle.c
  commands/import.c
  commands/jobs.c
  commands/overview.c
  commands/pause.c
  commands/query.c
  commands/ranges.c
  commands/resume.c
  commands/run.c
  commands/status.c
  commands/steps.c
  commands/stragglers.c
  commands/trace.c
  analysis/changes/causes.c
  analysis/changes/kernel_change.c
  analysis/changes/level_shifts.c
  analysis/changes/step_changes.c
  analysis/diff/breakdown.c
  analysis/diff/causes.c
  analysis/diff/comparison.c
  analysis/diff/diff_rows.c
  analysis/diff/gpu_models.c
  analysis/diff/joint_coverage.c
  analysis/diff/like_calls.c
  analysis/diff/name_forms.c
  analysis/diff/pairing.c
  analysis/diff/result.c
  analysis/diff/sides.c
  analysis/diff/verdict.c
  analysis/explain/explanation.c
  analysis/explain/explanation_text.c
  analysis/explain/find_changes.c
  analysis/explain/find_idle_time.c
  analysis/explain/find_work.c
  analysis/explain/inquiry.c
  analysis/explain/top_finding.c
  analysis/jobs/gpu_time.c
  analysis/jobs/job_cells.c
  analysis/jobs/job_list.c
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
  output/report.c
  output/table.c
  output/table_layout.c
  output/units.c
  views/busy.c
  analysis/trend/busy_by_user.c
  analysis/trend/busy_trend.c
  views/charts.c
  views/fields.c
  views/group_rows.c
  views/groups.c
  views/metric_columns.c
  views/no_match.c
  views/orders.c
  views/question.c
  views/source_warnings.c
  views/sources.c
  views/steps.c
  views/view.c
  run/program.c
  run/summary.c
  run/variables.c
  run/group_signal_probe.c
  client/answer.c
  client/default_db.c
  client/descriptors.c
  client/handover.c
  client/installation.c
  client/private_daemon.c
  client/session.c
  client/unknown_class.c
  client/user_names.c
  analysis/steps/idle_split.c
  analysis/steps/step_rows.c
  analysis/stragglers/members.c
  analysis/stragglers/suspect_rows.c
  analysis/stragglers/suspects.c
  timeline/axis.c
  timeline/series.c
  timeline/timeline.c
  top/controls.c
  top/screen.c
  top/top.c
  web/web.c)
add_subdirectory(import)
add_subdirectory(web)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
target_link_libraries(kprofctl_core PRIVATE PkgConfig::NCURSES)
target_link_libraries(kprofctl_core PUBLIC kprof_proto ${CMAKE_DL_LIBS} kprof_import)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(client/installation.c PROPERTIES
  COMPILE_DEFINITIONS LIB_FROM_BIN="${lib_from_bin}")

add_executable(kprofctl main.c)
target_link_libraries(kprofctl PRIVATE kprofctl_core)
install(TARGETS kprofctl)
