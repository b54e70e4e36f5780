add_library(unit_main STATIC unit.c)
target_link_libraries(unit_main PUBLIC PkgConfig::CHECK)

# kprof_unit_test(NAME LIBRARY...) builds and registers test_NAME.c of the current folder.
function(kprof_unit_test name)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE unit_main ${ARGN})
  add_test(NAME unit.${name} COMMAND test_${name})
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
if(KPROF_SANITIZE MATCHES thread)
  # The others run no threads side by side.
  list(FILTER folders INCLUDE REGEX "/(client-lib|query|standin)/CMakeLists.txt$")
endif()
foreach(folder ${folders})
  get_filename_component(folder ${folder} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
