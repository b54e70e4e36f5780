pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.35)
pkg_check_modules(SYSTEMD REQUIRED libsystemd)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

add_subdirectory(names)
add_subdirectory(occupancy)

add_library(kprof_store STATIC
  base/failure.c
  base/unpack.c
  store/block.c
  store/blocks.c
  store/busy.c
  store/busy_fold.c
  store/census.c
  store/codec.c
  store/db.c
  store/file.c
  store/fold.c
  store/intervals.c
  store/merge.c
  store/names.c
  store/notes.c
  store/observer.c
  store/outbox.c
  store/periods.c
  store/planes.c
  store/predict.c
  store/read_data.c
  store/read_sources.c
  store/rollup.c
  store/rows.c
  store/schema.c
  store/snapshot.c
  store/sources.c
  store/store.c
  store/tidy.c
  store/wal.c)
kprof_vectorize(store/block.c store/busy.c store/intervals.c store/planes.c store/predict.c)
target_link_libraries(kprof_store PUBLIC kprof_proto PkgConfig::SQLITE
  PRIVATE kprof_names PkgConfig::ZSTD m)

# From a client's bytes to what the store takes. It is apart so that a fuzzer builds no more.
add_library(kprof_decoding STATIC
  base/unpack.c
  ingest/cgroup.c
  ingest/decode.c
  ingest/dictionary.c
  ingest/greeting.c)
target_link_libraries(kprof_decoding PUBLIC kprof_store PRIVATE kprof_names PkgConfig::LIBUV)

add_library(kprof_daemon STATIC
  base/log.c
  base/mailbox.c
  base/peer.c
  base/supervisor.c
  config.c
  ingest/connection.c
  ingest/gpus.c
  ingest/ingest.c
  ingest/messages.c
  ingest/orders.c
  ingest/writer.c
  listeners.c
  query/attribution.c
  query/busy.c
  query/busy_query.c
  query/catalog.c
  query/changes.c
  query/control.c
  query/coverage.c
  query/gap_list.c
  query/groups.c
  query/picking.c
  query/plan.c
  query/query.c
  query/replies.c
  query/request.c
  query/selection.c
  query/source_status.c
  query/status.c
  query/trace.c
  query/trace_page.c
  query/upkeep.c
  server.c)
target_link_libraries(kprof_daemon
  PUBLIC kprof_decoding PkgConfig::LIBUV
  PRIVATE kprof_late kprof_names kprof_occupancy PkgConfig::INIH Threads::Threads)
target_include_directories(kprof_daemon SYSTEM PRIVATE ${SYSTEMD_INCLUDE_DIRS})

add_subdirectory(clickhouse)
add_subdirectory(export/clickhouse)
add_subdirectory(export/metrics)
add_subdirectory(query/fleet)

add_executable(kprofd main.c)
target_link_libraries(kprofd PRIVATE kprof_daemon)
install(TARGETS kprofd)

add_subdirectory(sql)
