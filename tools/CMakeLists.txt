add_subdirectory(examples/host)
add_subdirectory(kprofctl)
