pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

# Test programs stay out of the folders that mirror an installation.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

# The tests for aarch64 are built against glibc 2.28, which has no gettid.
include(CheckFunctionExists)
check_function_exists(gettid KPROF_HAVE_GETTID)
if(NOT KPROF_HAVE_GETTID)
  add_compile_options("SHELL:-include sys/syscall.h" "-Dgettid()=(pid_t)syscall(SYS_gettid)")
endif()

if(KPROF_HAVE_CUPTI)
  add_subdirectory(standin)
  add_subdirectory(neighbours)
  add_subdirectory(gpu)
endif()
add_subdirectory(programs)
add_subdirectory(bench)
add_subdirectory(unit)

add_subdirectory(e2e)
add_subdirectory(fuzz)
