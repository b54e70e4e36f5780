install(FILES alerts.yml grafana.json DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/dashboards)
install(PROGRAMS slurm/kprof-epilog DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/slurm)
