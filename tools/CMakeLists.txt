add_subdirectory(kprofctl)
