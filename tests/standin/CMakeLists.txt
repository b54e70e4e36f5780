# Never installed. Each library has a folder of its own, so that nothing finds one by accident.
set(standin_dir ${PROJECT_BINARY_DIR}/tests/standin/lib)

add_library(standin_shared STATIC calls.c clock_pair.c injection.c)
target_link_libraries(standin_shared PUBLIC cupti_headers kprof_proto Threads::Threads
                      ${CMAKE_DL_LIBS} m)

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

add_library(standin_cupti OBJECT cupti/attributes.c cupti/buffers.c cupti/cupti.c cupti/entry.c
            cupti/external_ids.c cupti/names.c cupti/records.c cupti/subscriber.c
            cupti/timestamps.c cupti/torch_imports.c)
target_link_libraries(standin_cupti PRIVATE standin_shared)

add_library(standin_tally STATIC profilers/tally.c)
target_link_libraries(standin_tally PUBLIC standin_shared)

add_executable(player player/launches.c player/player.c player/process.c player/profiler.c
               player/script.c profilers/proton.c profilers/xla.c)
target_link_libraries(player PRIVATE standin_tally)
target_compile_definitions(player PRIVATE STANDIN_DRIVER_PATH="$<TARGET_FILE:standin_driver>"
                           STANDIN_FOLDER="${standin_dir}")
add_dependencies(player standin_driver)

function(standin_cupti release api_version kernel_bytes)
  string(REPLACE . "" number ${release})
  string(SUBSTRING ${release} 0 2 major)
  set(target standin_cupti${number})
  standin_library(${target} ${release} cupti ${major} cupti/release.c
                  $<TARGET_OBJECTS:standin_cupti>)
  target_compile_definitions(${target} PRIVATE STANDIN_API_VERSION=${api_version}
                             STANDIN_KERNEL_BYTES=${kernel_bytes})
  # As in the real library, every symbol's version is the soname.
  target_link_options(${target} PRIVATE -Wl,--default-symver)
  add_dependencies(player ${target})
endfunction()

standin_cupti(12.6 24 208)
standin_cupti(13.0.48 130000 216)
standin_cupti(13.0 130001 216)
standin_cupti(13.1 130100 224)
standin_cupti(13.2 130202 224)

# Kineto links CUPTI, in each of the ways that a call can be bound.
function(standin_kineto major cupti)
  foreach(binding lazy now got)
    set(target kineto${major}_${binding})
    add_library(${target} MODULE profilers/kineto.c)
    target_link_libraries(${target} PRIVATE standin_tally ${cupti})
    target_link_options(${target} PRIVATE -Wl,--exclude-libs,ALL)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${standin_dir}/kineto)
    add_dependencies(player ${target})
  endforeach()
  target_link_options(kineto${major}_lazy PRIVATE -Wl,-z,lazy)
  target_link_options(kineto${major}_now PRIVATE -Wl,-z,relro,-z,now)
  target_link_options(kineto${major}_got PRIVATE -Wl,-z,relro)
  target_compile_options(kineto${major}_got PRIVATE -fno-plt)
endfunction()

standin_kineto(12 standin_cupti126)
standin_kineto(13 standin_cupti130)
