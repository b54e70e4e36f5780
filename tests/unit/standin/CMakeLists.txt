if(NOT KPROF_HAVE_CUPTI)
  return()
endif()

get_filename_component(cupti_root ${KPROF_CUPTI_INCLUDE} DIRECTORY)
find_library(KPROF_REAL_CUPTI NAMES cupti libcupti.so.13 libcupti.so.12 HINTS ${cupti_root}
             PATH_SUFFIXES lib64 lib)

kprof_unit_test(standin cupti_headers kprof_proto Threads::Threads ${CMAKE_DL_LIBS})
target_sources(test_standin PRIVATE client.c)
target_compile_definitions(test_standin PRIVATE
                           STANDIN_FOLDER="${PROJECT_BINARY_DIR}/tests/standin/lib")
if(KPROF_REAL_CUPTI)
  target_compile_definitions(test_standin PRIVATE REAL_CUPTI="${KPROF_REAL_CUPTI}")
endif()
add_dependencies(test_standin player)
