pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.35)
pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

# From a file to a daemon. Nothing in it knows of the command line.
add_library(kprof_import STATIC
  io/bounded_text.c
  json/decimal.c
  io/input.c
  job_name.c
  json/json_repair.c
  json/json_stream.c
  formats/kineto.c
  formats/kineto_event.c
  formats/kineto_keys.c
  signature_cache.c
  formats/launch_join.c
  spool/nesting.c
  formats/nccl_kernel.c
  formats/nsys.c
  spool/pool.c
  io/scratch.c
  spool/sorter.c
  spool/spool.c
  io/sqlite_input.c
  io/text_input.c
  formats/trace_file.c
  formats/merged_ranks.c
  formats/producers.c
  overlong.c
  spool/passed_over.c
  formats/rank_tag.c
  source_ids.c
  upload.c)
target_link_libraries(kprof_import
  PUBLIC kprof_sender PkgConfig::ZLIB PRIVATE PkgConfig::SQLITE PkgConfig::YAJL PkgConfig::ZSTD)
