cmake_minimum_required(VERSION 3.22)
project(kprof VERSION 0.2.0 LANGUAGES C)

option(KPROF_WERROR "Treat compiler warnings as errors" OFF)
option(KPROF_WITH_CUPTI "Build the CUPTI tracer if a CUDA toolkit is found" ON)
option(KPROF_FUZZ "Build the fuzz targets with libFuzzer, which needs clang" OFF)
set(KPROF_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")
set(KPROF_SYSROOT "" CACHE PATH "A sysroot with an old glibc, for libkprof.so to be built against")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(CTest)
include(GNUInstallDirs)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The build tree has the layout of an installation, so programs find each other the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

add_compile_definitions(_GNU_SOURCE KPROF_VERSION_TEXT="${PROJECT_VERSION}")
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wformat=2;-Wvla;-Werror=switch>"
                    "$<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes;-Wstrict-prototypes>")
if(KPROF_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>")
endif()
if(KPROF_SANITIZE)
  add_compile_options(-fsanitize=${KPROF_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KPROF_SANITIZE})
  # Assertions are on under a sanitizer, whatever the build type.
  add_compile_options(-UNDEBUG)
endif()
if(KPROF_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
include_directories(${PROJECT_SOURCE_DIR})

# For files that loop over whole columns. At -O2, GCC leaves such loops scalar.
function(kprof_vectorize)
  if(CMAKE_BUILD_TYPE STREQUAL RelWithDebInfo AND NOT KPROF_SANITIZE)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O3)
  endif()
endfunction()

include(tools/packaging/dependencies.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(PROTOBUF_C REQUIRED libprotobuf-c)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# The tracer needs only the toolkit's headers: the libraries are loaded at run time.
if(KPROF_WITH_CUPTI)
  find_program(KPROF_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
               PATH_SUFFIXES bin)
  get_filename_component(cuda_root "${KPROF_NVCC}/../.." ABSOLUTE)
  set(cuda_hints ENV CUDA_HOME ENV CUDA_PATH ${cuda_root} /usr/local/cuda)
  if(SKBUILD)
    # pip has fetched the headers that pyproject.toml names, whatever toolkit the machine has.
    list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE wheel_hints)
    list(PREPEND cuda_hints ${wheel_hints})
  endif()
  find_path(KPROF_CUDA_INCLUDE cuda.h HINTS ${cuda_hints} PATH_SUFFIXES include)
  find_path(KPROF_CUPTI_INCLUDE cupti_activity.h HINTS ${cuda_hints}
            PATH_SUFFIXES include extras/CUPTI/include)
endif()
if(KPROF_WITH_CUPTI AND KPROF_CUDA_INCLUDE AND KPROF_CUPTI_INCLUDE)
  set(KPROF_HAVE_CUPTI TRUE)
  add_library(cupti_headers INTERFACE)
  target_include_directories(cupti_headers SYSTEM
                             INTERFACE ${KPROF_CUDA_INCLUDE} ${KPROF_CUPTI_INCLUDE})
  message(STATUS "kprof: building the CUPTI tracer against ${KPROF_CUPTI_INCLUDE}")
else()
  set(KPROF_HAVE_CUPTI FALSE)
  message(NOTICE "kprof: building without the CUPTI tracer: it needs a CUDA toolkit (set "
                 "CUDA_HOME) and KPROF_WITH_CUPTI=ON. The C API and imports still work.")
endif()

add_subdirectory(proto)
add_subdirectory(client-lib)
add_subdirectory(daemon)
add_subdirectory(tools)
add_subdirectory(client-lib/python)
add_subdirectory(systemd)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
