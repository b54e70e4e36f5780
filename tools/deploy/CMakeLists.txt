install(FILES alerts.yml grafana.json DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof/dashboards)
