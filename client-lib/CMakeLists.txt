# Also used by kprofctl, for imports.
add_library(kprof_sender STATIC
  sender/delivery.c
  sender/dictionary.c
  sender/guarded_socket.c
  sender/kind_filter.c
  sender/loss_ledger.c
  sender/notes.c
  sender/frame_queue.c
  sender/sender.c
  sender/state_log.c)
target_link_libraries(kprof_sender PUBLIC kprof_proto)

# Objects, so that tests can link the same code with failing allocators.
add_library(kprof_objects OBJECT
  api/control.c
  api/gpu_records.c
  api/ranges.c
  base/first_loaded_copy.c
  base/inherited.c
  base/intern.c
  base/lock.c
  base/log.c
  base/schedulers.c
  base/thread.c
  base/wake.c
  base/wall_offset.c
  buffer/budget.c
  buffer/chunk.c
  buffer/chunk_pool.c
  buffer/chunk_queue.c
  buffer/chunk_writer.c
  buffer/early_send.c
  buffer/loss_counter.c
  buffer/mark_queue.c
  buffer/span_queue.c
  capture/capture.c
  capture/dispatch.c
  capture/result.c
  collectives/communicators.c
  collectives/matching.c
  policy/published.c
  process/exit.c
  process/fork.c
  process/gpu_info.c
  process/identity.c
  process/process.c
  process/recorder.c
  process/requests.c
  process/sender_thread.c
  process/settings.c
  process/source.c
  process/source_list.c
  process/switches.c
  process/tracer.c
  profiler/profiler.c
  tracers/cupti/injection.c
  tracers/host/collectors.c
  tracers/host/frame_stack.c
  tracers/host/frames.c
  tracers/host/nesting.c
  tracers/host/tracer.c
  tracers/host/wanted.c
  tracers/list.c
  tracers/nvtx/nccl.c
  tracers/nvtx/nvtx.c
  tracers/nvtx/payload.c
  tracers/nvtx/schemas.c)
target_link_libraries(kprof_objects PUBLIC kprof_sender Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(kprof_objects PRIVATE -fno-plt)
# A failed check ends the program, so a library for real jobs has none.
if(KPROF_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug)
  target_compile_definitions(kprof_objects PRIVATE KPROF_CHECK_LOCKS)
else()
  target_compile_definitions(kprof_objects PRIVATE NDEBUG)
endif()
if(KPROF_HAVE_CUPTI)
  target_sources(kprof_objects PRIVATE
    tracers/cupti/activity.c
    tracers/cupti/callbacks.c
    tracers/cupti/driver/contexts.c
    tracers/cupti/control.c
    tracers/cupti/driver/devices.c
    tracers/cupti/guest.c
    tracers/cupti/hooks.c
    tracers/cupti/driver/library.c
    tracers/cupti/buffer_pool.c
    tracers/cupti/driver/mps.c
    tracers/cupti/sharing.c
    tracers/cupti/state.c
    tracers/cupti/timebase.c
    tracers/cupti/tracer.c
    tracers/cupti/driver/versions.c)
  target_link_libraries(kprof_objects PRIVATE cupti_headers)
else()
  target_sources(kprof_objects PRIVATE tracers/cupti/no_tracer.c)
endif()

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/libkprof.map)
add_library(kprof SHARED)
target_link_libraries(kprof PRIVATE kprof_objects)
target_include_directories(kprof INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# It is never unloaded, since its thread and CUPTI's callbacks outlive a dlclose.
target_link_options(kprof PRIVATE
  LINKER:-z,nodelete LINKER:-z,now LINKER:--as-needed LINKER:--exclude-libs,ALL
  LINKER:--version-script=${version_script})
set_target_properties(kprof PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})

# It is mounted into other people's containers, whose glibc may be older than this machine's.
if(KPROF_SYSROOT)
  foreach(target kprof_proto kprof_sender kprof_objects)
    target_compile_options(${target} PRIVATE --sysroot=${KPROF_SYSROOT} -idirafter/usr/include)
  endforeach()
  target_link_options(kprof PRIVATE --sysroot=${KPROF_SYSROOT} -B${KPROF_SYSROOT}/usr/lib64
                      -L${KPROF_SYSROOT}/usr/lib64 -pthread LINKER:--no-undefined)
endif()

file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(kprof.pc.in kprof.pc @ONLY)
install(TARGETS kprof EXPORT kprof INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/kprof.h include/kprof_profiler.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kprof.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Plug-ins lie in a folder beside the library, which loads them only on request.
find_path(KPROF_PAPI_INCLUDE papi.h HINTS ENV PAPI_DIR PATH_SUFFIXES include)
find_library(KPROF_PAPI_LIBRARY papi HINTS ENV PAPI_DIR PATH_SUFFIXES lib lib64)
if(KPROF_PAPI_INCLUDE AND KPROF_PAPI_LIBRARY)
  add_library(kprof_papi MODULE collectors/papi.c)
  target_include_directories(kprof_papi SYSTEM PRIVATE ${KPROF_PAPI_INCLUDE})
  target_link_libraries(kprof_papi PRIVATE ${KPROF_PAPI_LIBRARY} Threads::Threads)
  set_target_properties(kprof_papi PROPERTIES
    PREFIX "" OUTPUT_NAME papi INSTALL_RPATH_USE_LINK_PATH TRUE
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/kprof)
  install(TARGETS kprof_papi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/kprof)
else()
  message(NOTICE "kprof: building without the PAPI collector: it needs PAPI (set PAPI_DIR).")
endif()
