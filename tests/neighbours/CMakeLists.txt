# Nothing here is a ctest test: tests/neighbours/run runs these, since they download their wheels.
set(standin ${PROJECT_SOURCE_DIR}/tests/standin)
set(standin_dir ${PROJECT_BINARY_DIR}/tests/standin/lib)

standin_library(
  standin_torch driver standin_torch 1 ${standin}/runtime/torch_runtime.c
  ${standin}/runtime/torch_player.c ${standin}/player/launches.c ${standin}/player/script.c)
target_link_libraries(standin_torch PRIVATE standin_driver)
target_compile_definitions(standin_torch
                           PRIVATE STANDIN_DRIVER_PATH="$<TARGET_FILE:standin_driver>")

add_library(hooks_alone MODULE programs/hooks_alone.c
                               ${PROJECT_SOURCE_DIR}/client-lib/tracers/cupti/hooks.c)
target_link_libraries(hooks_alone PRIVATE cupti_headers kprof_proto ${CMAKE_DL_LIBS})
