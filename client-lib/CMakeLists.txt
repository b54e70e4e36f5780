# Also used by kprofctl, for imports.
add_library(kprof_sender STATIC
  sender/delivery.c
  sender/dictionary.c
  sender/guest_socket.c
  sender/notes.c
  sender/outbox.c
  sender/sender.c)
target_link_libraries(kprof_sender PUBLIC kprof_proto)

# Objects, so that tests can link the same code with failing allocators.
add_library(kprof_objects OBJECT
  api/control.c
  api/work.c
  cupti/injection.c
  runtime/chunk.c
  runtime/courier.c
  runtime/identity.c
  runtime/log.c
  runtime/recorder.c
  runtime/runtime.c
  runtime/settings.c
  runtime/shared.c
  runtime/source.c
  runtime/transfer_names.c)
target_link_libraries(kprof_objects PUBLIC kprof_sender Threads::Threads ${CMAKE_DL_LIBS})
if(KPROF_HAVE_CUPTI)
  target_sources(kprof_objects PRIVATE
    cupti/activity.c
    cupti/devices.c
    cupti/library.c
    cupti/loans.c
    cupti/tracer.c)
  target_link_libraries(kprof_objects PRIVATE cupti_headers)
else()
  target_sources(kprof_objects PRIVATE cupti/no_tracer.c)
endif()

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/libkprof.map)
add_library(kprof SHARED)
target_link_libraries(kprof PRIVATE kprof_objects)
target_include_directories(kprof INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
# It is never unloaded, since its thread and CUPTI's callbacks outlive a dlclose.
target_link_options(kprof PRIVATE
  LINKER:-z,nodelete LINKER:-z,now LINKER:--as-needed LINKER:--exclude-libs,ALL
  LINKER:--version-script=${version_script})
set_target_properties(kprof PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})

file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(kprof.pc.in kprof.pc @ONLY)
install(TARGETS kprof LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES include/kprof.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kprof.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
