# The store's files that call SQLite are built again, to call the copy that loads the extension.
# The rest comes from the daemon's archives.
add_library(kprof_sqlite MODULE
  ../store/read/borrow.c
  ../store/sqlite/db.c
  ../store/read/focus.c
  ../store/read/read_classes.c
  ../store/read/read_data.c
  ../store/read/read_sources.c
  ../store/sqlite/rows.c
  ../store/read/snapshot.c
  columns.c
  extension.c
  scan.c)
target_compile_options(kprof_sqlite PRIVATE "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/host.h")
target_link_options(kprof_sqlite PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
target_link_libraries(kprof_sqlite PRIVATE kprof_daemon)
install(TARGETS kprof_sqlite LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
