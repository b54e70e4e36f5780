# The distribution's Python, since that is the one its pytest and protobuf packages serve.
find_program(KPROF_PYTHON python3 HINTS /usr/bin REQUIRED)
find_program(KPROF_PROTOC protoc REQUIRED)

set(python_dir ${PROJECT_BINARY_DIR}/tests/python)
file(MAKE_DIRECTORY ${python_dir})
file(GLOB schemas ${PROJECT_SOURCE_DIR}/proto/wire/*.proto)
add_custom_command(
  OUTPUT ${python_dir}/proto/ingest_pb2.py
  COMMAND ${KPROF_PROTOC} -Iproto=${PROJECT_SOURCE_DIR}/proto/wire --python_out=${python_dir} ${schemas}
  DEPENDS ${schemas})
add_custom_target(python_messages ALL DEPENDS ${python_dir}/proto/ingest_pb2.py)

# The modules that take longest start first, so that none of them runs alone at the end.
set(longest_last library bounds fleet_answers web_page cupti_tracer fleet_cluster fleet_coverage
  fleet_sending gpu_check cupti_sharing mixed_fleet)

file(GLOB modules CONFIGURE_DEPENDS */test_*.py)
foreach(module ${modules})
  # A line "# Sanitizers: none" or "# Sanitizers: address" keeps a module out of the other builds.
  file(STRINGS ${module} wanted REGEX "^# Sanitizers: " LIMIT_COUNT 1)
  if(NOT wanted MATCHES "^(# Sanitizers: (none|address))?$")
    message(FATAL_ERROR "${module}: '${wanted}' must name none or address")
  elseif((wanted MATCHES none AND KPROF_SANITIZE) OR (wanted AND KPROF_SANITIZE MATCHES thread))
    continue()
  endif()
  get_filename_component(name ${module} NAME_WE)
  string(REGEX REPLACE "^test_" "" name ${name})
  list(FIND longest_last ${name} place)
  math(EXPR cost "(${place} + 2) * 10")
  set(name e2e.${name})
  add_test(NAME ${name} COMMAND ${KPROF_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${module})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 COST ${cost} ENVIRONMENT
    "KPROF_TEST_BUILD=${PROJECT_BINARY_DIR}")
endforeach()

# It times a daemon under a flood, which ThreadSanitizer makes too slow to share two cores.
if(KPROF_SANITIZE MATCHES thread)
  set_tests_properties(e2e.bad_clients PROPERTIES RUN_SERIAL TRUE)
endif()
