find_program(KPROF_PROTOC_C protoc-c REQUIRED)
# Static, because libkprof may need nothing but glibc.
find_library(KPROF_PROTOBUF_C_ARCHIVE libprotobuf-c.a HINTS ${PROTOBUF_C_LIBRARY_DIRS} REQUIRED)

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
foreach(name common ingest control)
  list(APPEND schemas ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
  list(APPEND generated ${generated_dir}/proto/${name}.pb-c.c ${generated_dir}/proto/${name}.pb-c.h)
endforeach()
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${KPROF_PROTOC_C} -I${PROJECT_SOURCE_DIR} --c_out=${generated_dir} ${schemas}
  DEPENDS ${schemas})

add_library(kprof_proto STATIC
  ${generated}
  array.c
  buffer.c
  cupti_releases.c
  cupti_search.c
  filters.c
  frame.c
  group_keys.c
  histogram.c
  packing.c
  python_folders.c
  records.c
  shape.c
  sockets.c
  stats.c
  suggest.c
  text.c
  transfer_names.c)
kprof_vectorize(packing.c records.c)
target_include_directories(kprof_proto SYSTEM
  PUBLIC ${generated_dir} ${PROTOBUF_C_INCLUDE_DIRS} ${XXHASH_INCLUDE_DIRS})
target_link_libraries(kprof_proto PUBLIC ${KPROF_PROTOBUF_C_ARCHIVE} m)

add_subdirectory(late)

install(FILES ${schemas} DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/proto)
