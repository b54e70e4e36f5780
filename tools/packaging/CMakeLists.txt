# For find_package(kprof), which gives the target kprof::kprof.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kprof)
write_basic_package_version_file(kprof-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT kprof NAMESPACE kprof:: FILE kprof-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kprof-config-version.cmake DESTINATION ${package_dir})

install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES TRUE)
set(CPACK_STRIP_FILES TRUE)
set(CPACK_PACKAGE_CONTACT "The kprof maintainers <kprof@localhost>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "always-on GPU kernel profiler")
set(CPACK_PACKAGE_DESCRIPTION
  "kprof records every kernel launch of every process on a node, and afterwards\n\
answers what ran, how long it took, and what changed.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
  GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/conform.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps does not see the libraries that are loaded on first use.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS
  "init-system-helpers"
  "systemd-standalone-sysusers | systemd | systemd-sysusers"
  "libcurl4 (>= 7.62) | libcurl4t64"
  "libmicrohttpd12 (>= 0.9.71) | libmicrohttpd12t64"
  "libsystemd0")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION TRUE)
foreach(script preinst postinst prerm postrm shlibs triggers)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/${script})
endforeach()
include(CPack)
