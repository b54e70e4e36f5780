pkg_check_modules(CURL REQUIRED libcurl>=7.62)
find_package(ZLIB REQUIRED)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS schema/tables.sql schema/replicated.sql.in)
file(READ schema/tables.sql tables)
string(REGEX REPLACE "--[^\n]*\n" "" tables "${tables}")

# The same tables with a replicated engine. A table that exists is an error, since it may be plain.
string(REGEX REPLACE
  "IF NOT EXISTS kprof\\.([a-z_]+)([^;]*)ReplacingMergeTree\\("
  "kprof.\\1\\2ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/kprof/\\1', '{replica}', "
  replicated "${tables}")
string(REPLACE ", )" ")" replicated "${replicated}")
configure_file(schema/replicated.sql.in replicated.sql @ONLY)

# The bytes of each form, as the items of a C array.
foreach(form tables replicated)
  string(HEX "${${form}}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${form}.inc CONTENT "${bytes}\n")
endforeach()

target_sources(kprof_daemon PRIVATE
  admin/fleet_admin.c
  admin/rollout.c
  client/clickhouse.c
  client/features.c
  client/insert.c
  client/libcurl.c
  client/refusal.c
  client/row_binary.c
  client/select.c
  client/shared_replies.c
  client/sql.c
  schema/declared.c
  schema/erasure.c
  schema/expiry.c
  schema/fleet_tables.c
  schema/job_copy.c
  schema/policy_table.c
  schema/upgrade.c)
target_include_directories(kprof_daemon SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_include_directories(kprof_daemon PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kprof_daemon PRIVATE kprof_late ZLIB::ZLIB)

add_subdirectory(query)
add_subdirectory(reading)
add_subdirectory(send)

install(FILES schema/tables.sql schema/cluster.sql schema/roles.sql ${CMAKE_CURRENT_BINARY_DIR}/replicated.sql
  DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/clickhouse)
