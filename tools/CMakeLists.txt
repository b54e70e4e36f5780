add_subdirectory(examples)
add_subdirectory(kprofctl)
