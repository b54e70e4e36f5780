# The CUDA programs are not built here: the check compiles them for the GPU that it finds.
add_library(gpu_probe MODULE programs/probe.c)
target_link_libraries(gpu_probe PRIVATE cupti_headers ${CMAKE_DL_LIBS})
target_link_options(gpu_probe PRIVATE -Wl,-z,nodelete)
