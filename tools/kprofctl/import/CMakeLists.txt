pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.35)
pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

# From a file to a daemon. Nothing in it knows of the command line.
add_library(kprof_import STATIC
  bounded_text.c
  decimal.c
  input.c
  job_name.c
  json_repair.c
  json_stream.c
  kineto.c
  kineto_event.c
  kineto_keys.c
  label_cache.c
  launch_join.c
  nesting.c
  nsys.c
  pool.c
  problem.c
  scratch.c
  sorter.c
  spool.c
  sqlite_input.c
  text_input.c
  trace_file.c
  upload.c)
target_link_libraries(kprof_import
  PUBLIC kprof_sender PkgConfig::ZLIB PRIVATE PkgConfig::SQLITE PkgConfig::YAJL)
