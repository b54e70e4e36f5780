# systemd looks under lib/ on every architecture, in /usr and in /usr/local.
set(unit_dir lib/systemd/system)

# The services name their programs' paths, which `cmake --install --prefix` can still change.
install(CODE "
  set(bindir \"${CMAKE_INSTALL_BINDIR}\")
  set(docdir \"${CMAKE_INSTALL_DOCDIR}\")
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
  cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY \"\${prefix}\" NORMALIZE)
  cmake_path(ABSOLUTE_PATH docdir BASE_DIRECTORY \"\${prefix}\" NORMALIZE)
  foreach(name kprofd.service kprof-web.service kprof-fleet-expire.service)
    set(service \"\$ENV{DESTDIR}\${prefix}/${unit_dir}/\${name}\")
    message(STATUS \"Installing: \${service}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/\${name}.in\" \"\${service}\" @ONLY
                   NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${prefix}/${unit_dir}/\${name}\")
  endforeach()")

install(FILES kprofd.socket kprof-fleet-expire.timer DESTINATION ${unit_dir})
install(FILES kprof.sysusers DESTINATION lib/sysusers.d RENAME kprof.conf)
install(FILES kprof.tmpfiles DESTINATION lib/tmpfiles.d RENAME kprof.conf)
# These samples stay out of /etc, where they would replace the operator's own files.
install(FILES kprofd.conf network.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/kprof)
