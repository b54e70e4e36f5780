install(FILES alerts.yml grafana.json DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/dashboards)

# The prolog finds the library from its own place, so that an installation can be moved.
file(RELATIVE_PATH library_from_here ${CMAKE_INSTALL_FULL_DATADIR}/kprof/slurm
     ${CMAKE_INSTALL_FULL_LIBDIR}/libkprof.so)
configure_file(slurm/kprof-task-prolog.in kprof-task-prolog @ONLY)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/kprof-task-prolog slurm/kprof-apptainer slurm/kprof-epilog
        DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/slurm)
