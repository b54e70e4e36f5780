# kprofctl's man page and its completions come from the tables that its parser and --help use.
add_executable(write_manual completion.c main.c man_page.c)
target_link_libraries(write_manual PRIVATE kprofctl_core)
set_target_properties(write_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(written kprofctl.1 kprofctl.bash kprofctl.zsh)
add_custom_command(OUTPUT ${written} COMMAND write_manual ${written} DEPENDS write_manual)
set(sample ${PROJECT_SOURCE_DIR}/systemd/kprofd.conf)
add_custom_command(
  OUTPUT kprofd.8
  COMMAND kprofd --help >kprofd.help
  COMMAND ${CMAKE_COMMAND} -Dsample=${sample} -Dversion=${PROJECT_VERSION}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/kprofd_page.cmake
  DEPENDS kprofd ${sample} kprofd_page.cmake kprofd.8.in)
add_custom_target(manual ALL DEPENDS ${written} kprofd.8)

set(bash_dir ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
set(zsh_dir ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kprofctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES kprof.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kprofd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kprofctl.bash DESTINATION ${bash_dir} RENAME kprofctl)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kprofctl.zsh DESTINATION ${zsh_dir} RENAME _kprofctl)
