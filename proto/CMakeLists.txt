# Static, because libkprof may need nothing but glibc.
find_library(KPROF_PROTOBUF_C_ARCHIVE libprotobuf-c.a HINTS ${PROTOBUF_C_LIBRARY_DIRS} REQUIRED)

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
foreach(name common ingest control)
  list(APPEND schemas ${CMAKE_CURRENT_SOURCE_DIR}/wire/${name}.proto)
  list(APPEND generated ${generated_dir}/proto/${name}.pb-c.c ${generated_dir}/proto/${name}.pb-c.h)
endforeach()
# The files import each other as proto/NAME.proto, which is how they are installed.
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${KPROF_PROTOC_C} -Iproto=${CMAKE_CURRENT_SOURCE_DIR}/wire --c_out=${generated_dir} ${schemas}
  DEPENDS ${schemas})

add_library(kprof_proto STATIC
  ${generated}
  util/address.c
  util/array.c
  util/buffer.c
  util/duration.c
  util/failure.c
  util/json_string.c
  util/network_fs.c
  cupti/releases.c
  cupti/search.c
  hangs/counts.c
  hangs/runs.c
  model/choices.c
  model/columns.c
  model/filters.c
  model/kinds.c
  policy/edit.c
  policy/file.c
  policy/rules.c
  wire/caveat_list.c
  wire/frame.c
  wire/job.c
  wire/message_copy.c
  wire/source_state.c
  model/group_keys.c
  model/histogram.c
  wire/packing.c
  cupti/python_folders.c
  model/range_names.c
  model/records.c
  model/shape.c
  wire/sockets.c
  model/stats.c
  util/suggest.c
  util/text.c
  util/text_buffer.c
  model/transfer_names.c)
kprof_vectorize(wire/packing.c model/records.c)
target_include_directories(kprof_proto SYSTEM
  PUBLIC ${generated_dir} ${PROTOBUF_C_INCLUDE_DIRS} ${XXHASH_INCLUDE_DIRS})
target_link_libraries(kprof_proto PUBLIC ${KPROF_PROTOBUF_C_ARCHIVE} m)

add_subdirectory(util/dynamic)

install(FILES ${schemas} DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/proto)
