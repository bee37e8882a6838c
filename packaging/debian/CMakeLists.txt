# The Debian packages, one for each install component. scripts/package builds them.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL daemon library headers)
set(CPACK_PACKAGE_CONTACT "Larder <larder@larder.example>" CACHE STRING "The packages' Maintainer")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SOURCE larder)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "cache shared by all the processes of one Linux host")
set(about "Processes read Larder's keys straight from shared memory, without a lock.
It expires and evicts keys as Redis does, and Redis clients can use it too.\n\n")

set(CPACK_DEBIAN_DAEMON_PACKAGE_NAME larder)
set(CPACK_DEBIAN_DAEMON_PACKAGE_SECTION database)
set(CPACK_DEBIAN_DAEMON_DESCRIPTION
    "${about}This package has the daemon, its systemd units and the command-line tools.")
set(CPACK_DEBIAN_DAEMON_PACKAGE_DEPENDS
    "systemd | systemd-standalone-sysusers | systemd-sysusers")
# The authorities that a rediss:// upstream is verified against, unless tls-ca-file names others.
set(CPACK_DEBIAN_DAEMON_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_DAEMON_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_DAEMON_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

get_target_property(soversion larder_client SOVERSION)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME liblarder${soversion})
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "${about}This package has the shared client library.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SUGGESTS larder)
# CPack would write this for every package, and warn that PHP's extension has no soname.
file(CONFIGURE OUTPUT shlibs
     CONTENT "liblarder ${soversion} liblarder${soversion} (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_CONTROL_EXTRA
    ${CMAKE_CURRENT_SOURCE_DIR}/triggers ${CMAKE_CURRENT_BINARY_DIR}/shlibs)

set(CPACK_DEBIAN_HEADERS_PACKAGE_NAME liblarder-dev)
set(CPACK_DEBIAN_HEADERS_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_HEADERS_DESCRIPTION "${about}This package has the C and C++ headers, the static \
library, and the files for\nCMake and pkg-config.")
set(CPACK_DEBIAN_HEADERS_PACKAGE_DEPENDS "liblarder${soversion} (= ${PROJECT_VERSION})")

if(TARGET larder_php)
  include(php/package.cmake)
endif()

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
configure_file(changelog.in changelog @ONLY)
execute_process(COMMAND gzip -9nf ${CMAKE_CURRENT_BINARY_DIR}/changelog COMMAND_ERROR_IS_FATAL ANY)
foreach(component IN LISTS CPACK_COMPONENTS_ALL)
  string(TOUPPER ${component} key)
  install(FILES copyright ${CMAKE_CURRENT_BINARY_DIR}/changelog.gz
          DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${CPACK_DEBIAN_${key}_PACKAGE_NAME}
          COMPONENT ${component} EXCLUDE_FROM_ALL)
endforeach()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/larder
        COMPONENT daemon)

include(CPack)
