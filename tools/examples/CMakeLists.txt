add_subdirectory(host)

set(examples_dir ${PROJECT_BINARY_DIR}/examples)

add_executable(example_cpu cpu_kernels.c)
target_link_libraries(example_cpu PRIVATE kprof m)
set_target_properties(example_cpu PROPERTIES
  OUTPUT_NAME cpu_kernels RUNTIME_OUTPUT_DIRECTORY ${examples_dir})

add_executable(example_training cpu_training.c)
target_link_libraries(example_training PRIVATE kprof Threads::Threads)
set_target_properties(example_training PROPERTIES
  OUTPUT_NAME cpu_training RUNTIME_OUTPUT_DIRECTORY ${examples_dir})

# Built only when asked for, since it needs a GPU to run.
if(KPROF_HAVE_CUPTI AND KPROF_NVCC)
  add_custom_command(
    OUTPUT ${examples_dir}/cuda_kernels
    COMMAND ${CMAKE_COMMAND} -E make_directory ${examples_dir}
    COMMAND ${KPROF_NVCC} -O2 -arch=native -o ${examples_dir}/cuda_kernels
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda_kernels.cu
    DEPENDS cuda_kernels.cu
    VERBATIM)
  add_custom_target(example_cuda DEPENDS ${examples_dir}/cuda_kernels)
endif()
