# The package carries the programs and the library. A wheel can hold no links, so the library has
# only the name by which kprofctl looks for it.
if(SKBUILD)
  install(TARGETS kprofctl kprofd RUNTIME DESTINATION kprof/bin COMPONENT python)
  install(PROGRAMS $<TARGET_FILE:kprof> DESTINATION kprof/lib RENAME libkprof.so COMPONENT python)
endif()

# With PYTHONPATH=build/python, `import kprof` uses the checkout's sources and this build.
set(package ${PROJECT_BINARY_DIR}/python/kprof)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kprof kprof/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kprof/${module} ${package}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
