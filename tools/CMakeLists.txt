add_subdirectory(dashboards)
add_subdirectory(examples)
add_subdirectory(kprofctl)
