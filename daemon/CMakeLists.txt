pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.35)
pkg_check_modules(SYSTEMD REQUIRED libsystemd)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

add_subdirectory(names)
add_subdirectory(occupancy)
add_subdirectory(steps)

# The bytes of schema.sql, less its comments and indentation, as the items of a C string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS store/sqlite/schema.sql)
file(READ store/sqlite/schema.sql statements)
string(REGEX REPLACE "--[^\n]*" "" statements "${statements}")
string(REGEX REPLACE "[ \n]+" " " statements "${statements}")
string(HEX "${statements}" statements)
string(REGEX REPLACE "(..)" "0x\\1," statements "${statements}")
file(CONFIGURE OUTPUT store_schema.inc CONTENT "${statements}0\n")

add_library(kprof_store STATIC
  base/unpack.c
  store/busy/busy.c
  store/busy/busy_rollup.c
  store/busy/busy_sums.c
  store/busy/intervals.c
  store/fold/busy_fold.c
  store/fold/busy_held.c
  store/fold/fold.c
  store/fold/held.c
  store/fold/held_write.c
  store/fold/id_map.c
  store/fold/name_cache.c
  store/fold/range_names.c
  store/format/batch.c
  store/format/block.c
  store/format/block_parts.c
  store/format/codec.c
  store/format/planes.c
  store/format/predict.c
  store/format/rollup.c
  store/format/summary.c
  store/read/focus.c
  store/read/read_busy.c
  store/read/read_classes.c
  store/read/read_communicators.c
  store/read/read_data.c
  store/read/read_expired.c
  store/read/read_recoveries.c
  store/read/read_sources.c
  store/read/read_running.c
  store/read/borrow.c
  store/read/read_steps.c
  store/read/read_summaries.c
  store/read/snapshot.c
  store/read/source_counts.c
  store/recovery/file_watch.c
  store/recovery/mend.c
  store/recovery/running.c
  store/recovery/salvage.c
  store/recovery/set_aside.c
  store/retention/eviction.c
  store/retention/expired.c
  store/retention/room.c
  store/sqlite/busy_blocks.c
  store/sqlite/db.c
  store/sqlite/file.c
  store/sqlite/file_gate.c
  store/sqlite/rows.c
  store/sqlite/schema.c
  store/steps/ahead.c
  store/steps/arrivals.c
  store/steps/gpu_reader.c
  store/steps/host_blocks.c
  store/steps/launch_times.c
  store/steps/load_gpu.c
  store/steps/load_host.c
  store/steps/memory.c
  store/steps/name_meanings.c
  store/steps/search.c
  store/steps/search_ahead.c
  store/summaries/draft.c
  store/summaries/summarize.c
  store/steps/step_blocks.c
  store/steps/turn.c
  store/write/age_clock.c
  store/write/blocks.c
  store/write/classes.c
  store/write/merge.c
  store/write/names.c
  store/write/notes.c
  store/write/observer.c
  store/write/outbox.c
  store/write/periods.c
  store/write/retention.c
  store/write/sources.c
  store/write/store.c
  store/write/wal.c)
kprof_vectorize(store/format/block.c store/busy/busy.c store/busy/intervals.c store/format/planes.c store/format/predict.c
  store/fold/held.c store/steps/launch_times.c)
target_include_directories(kprof_store PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kprof_store PUBLIC kprof_proto PkgConfig::SQLITE
  PRIVATE kprof_names kprof_steps PkgConfig::ZSTD m)

# From a client's bytes to what the store takes. It is apart so that a fuzzer builds no more.
add_library(kprof_decoding STATIC
  base/unpack.c
  ingest/cgroup.c
  ingest/decode.c
  ingest/dictionary.c
  ingest/hello.c)
target_link_libraries(kprof_decoding PUBLIC kprof_store PRIVATE kprof_names PkgConfig::LIBUV)

add_library(kprof_daemon STATIC
  base/host_claim.c
  base/log.c
  base/loop_queue.c
  base/peer.c
  base/supervisor.c
  config.c
  ingest/connection.c
  ingest/enforcement.c
  ingest/gpu_index.c
  ingest/gpus.c
  ingest/ingest.c
  ingest/messages.c
  ingest/orders.c
  ingest/shared_counts.c
  store/write/recovery.c
  store/write/writer.c
  failed_start.c
  listeners.c
  policy/keeper.c
  query/attribution.c
  query/busy.c
  query/busy_query.c
  query/select/catalog.c
  control/clear_and_orders.c
  control/control.c
  control/daemon_status.c
  control/policy.c
  query/answer/answer.c
  query/answer/caveat.c
  query/answer/coverage.c
  query/answer/gap_list.c
  query/answer/loss_series.c
  query/block_filter.c
  query/idle/host.c
  query/idle/idle.c
  query/idle/names.c
  query/idle/step_sums.c
  query/idle/tally.c
  query/idle/walk.c
  query/reclassed.c
  query/answer/replies.c
  control/request.c
  query/scan/helpers.c
  query/scan/scan.c
  query/scan/subtotals.c
  query/scan/sums.c
  query/select/selection.c
  query/statistics/group_packer.c
  query/statistics/groups.c
  query/statistics/groups_send.c
  query/statistics/key_values.c
  query/statistics/plan.c
  query/statistics/query.c
  query/statistics/summaries.c
  query/status/source_status.c
  query/status/status.c
  query/timeline/lanes.c
  query/timeline/timeline.c
  query/trace.c
  query/trace_page.c
  query/true_end.c
  query/true_start.c
  server.c)
target_link_libraries(kprof_daemon
  PUBLIC kprof_decoding PkgConfig::LIBUV
  PRIVATE kprof_late kprof_names kprof_occupancy kprof_steps PkgConfig::INIH Threads::Threads)
target_include_directories(kprof_daemon SYSTEM PRIVATE ${SYSTEMD_INCLUDE_DIRS})

add_subdirectory(fleet)
add_subdirectory(metrics)

add_executable(kprofd main.c)
target_link_libraries(kprofd PRIVATE kprof_daemon)
install(TARGETS kprofd)

add_subdirectory(sql)
