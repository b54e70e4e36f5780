# Never installed. Each library has a folder of its own, so that nothing finds one by accident.
set(standin_dir ${PROJECT_BINARY_DIR}/tests/standin/lib)

add_library(standin_shared STATIC calls.c injection.c)
target_link_libraries(standin_shared PUBLIC cupti_headers kprof_proto Threads::Threads
                      ${CMAKE_DL_LIBS})

function(standin_library target folder name soversion)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE standin_shared)
  target_link_options(${target} PRIVATE -Wl,-z,nodelete -Wl,--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${soversion}
                        LIBRARY_OUTPUT_DIRECTORY ${standin_dir}/${folder})
endfunction()

standin_library(standin_driver driver cuda 1 driver/devices.c driver/driver.c)

standin_library(standin_runtime driver standin_runtime 1 runtime/runtime.c)
set_target_properties(standin_runtime PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(standin_runtime PRIVATE standin_driver)

add_library(standin_cupti OBJECT cupti/buffers.c cupti/cupti.c cupti/names.c cupti/records.c)
target_link_libraries(standin_cupti PRIVATE standin_shared)

add_executable(player player/launches.c player/player.c player/profiler.c player/script.c)
target_link_libraries(player PRIVATE standin_shared)
target_compile_definitions(player PRIVATE STANDIN_DRIVER_PATH="$<TARGET_FILE:standin_driver>")
add_dependencies(player standin_driver)

foreach(release 12.6 13.0 13.1)
  string(REPLACE . "" number ${release})
  string(SUBSTRING ${release} 0 2 major)
  standin_library(standin_cupti${number} ${release} cupti ${major} cupti/release.c
                  $<TARGET_OBJECTS:standin_cupti>)
  target_compile_definitions(standin_cupti${number} PRIVATE STANDIN_RELEASE=${number})
  add_dependencies(player standin_cupti${number})
endforeach()
