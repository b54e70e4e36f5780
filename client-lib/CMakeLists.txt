# Also used by kprofctl, for imports.
add_library(kprof_sender STATIC
  sender/delivery.c
  sender/dictionary.c
  sender/guest_socket.c
  sender/loss_ledger.c
  sender/notes.c
  sender/outbox.c
  sender/sender.c
  sender/state_log.c)
target_link_libraries(kprof_sender PUBLIC kprof_proto)

# Objects, so that tests can link the same code with failing allocators.
add_library(kprof_objects OBJECT
  api/control.c
  api/ranges.c
  api/work.c
  cupti/injection.c
  host/collectors.c
  host/frames.c
  host/nvtx.c
  host/nvtx_payload.c
  host/nvtx_schemas.c
  host/wall_offset.c
  profiler/capture.c
  profiler/profiler.c
  profiler/result.c
  runtime/chunk.c
  runtime/courier.c
  runtime/early_send.c
  runtime/identity.c
  runtime/intern.c
  runtime/log.c
  runtime/loss_counter.c
  runtime/recorder.c
  runtime/report.c
  runtime/runtime.c
  runtime/settings.c
  runtime/shared.c
  runtime/source.c
  runtime/thread.c
  runtime/writer.c)
target_link_libraries(kprof_objects PUBLIC kprof_sender Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(kprof_objects PRIVATE -fno-plt)
if(KPROF_HAVE_CUPTI)
  target_sources(kprof_objects PRIVATE
    cupti/activity.c
    cupti/callbacks.c
    cupti/contexts.c
    cupti/control.c
    cupti/devices.c
    cupti/guest.c
    cupti/hooks.c
    cupti/library.c
    cupti/loans.c
    cupti/mps.c
    cupti/sharing.c
    cupti/state.c
    cupti/timebase.c
    cupti/tracer.c
    cupti/versions.c)
  target_link_libraries(kprof_objects PRIVATE cupti_headers)
else()
  target_sources(kprof_objects PRIVATE cupti/no_tracer.c)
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
