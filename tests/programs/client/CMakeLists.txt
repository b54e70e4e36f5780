# libkprof, but with calls that fail on request.
add_library(kprof_faulty SHARED faults.c)
target_link_libraries(kprof_faulty PRIVATE kprof_objects)
target_include_directories(kprof_faulty INTERFACE ${PROJECT_SOURCE_DIR}/client-lib/include)
target_link_options(kprof_faulty PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
foreach(function malloc calloc reallocarray strdup pthread_create socket connect sendmsg recv)
  target_link_options(kprof_faulty PRIVATE LINKER:--wrap=${function})
endforeach()

add_library(client_commands OBJECT client.c hazards.c workloads.c)
target_include_directories(client_commands PRIVATE ${PROJECT_SOURCE_DIR}/client-lib/include)
add_executable(client)
target_link_libraries(client PRIVATE client_commands kprof Threads::Threads)
add_executable(faulty_client)
target_link_libraries(faulty_client PRIVATE client_commands kprof_faulty Threads::Threads)

add_executable(unloader unloader.c)
target_link_libraries(unloader PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
