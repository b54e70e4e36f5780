pkg_check_modules(CURL REQUIRED libcurl>=7.62)
find_package(ZLIB REQUIRED)

# The bytes of tables.sql, less its comments, as the items of a C array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS schema/tables.sql)
file(READ schema/tables.sql statements)
string(REGEX REPLACE "--[^\n]*" "" statements "${statements}")
string(HEX "${statements}" statements)
string(REGEX REPLACE "(..)" "0x\\1," statements "${statements}")
file(CONFIGURE OUTPUT tables.inc CONTENT "${statements}\n")

target_sources(kprof_daemon PRIVATE
  client/clickhouse.c
  client/insert.c
  client/libcurl.c
  client/row_binary.c
  client/select.c
  client/sql.c
  schema/fleet_tables.c)
target_include_directories(kprof_daemon SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_include_directories(kprof_daemon PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kprof_daemon PRIVATE kprof_late ZLIB::ZLIB)

add_subdirectory(query)
add_subdirectory(send)

install(FILES schema/tables.sql schema/cluster.sql DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/clickhouse)
