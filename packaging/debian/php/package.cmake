# php-larder, which suits only the PHP that it was built for. Its files go to Debian's places
# whatever the prefix, so only the package installs them.
execute_process(COMMAND ${LARDER_PHP_CONFIG} --version OUTPUT_VARIABLE php_version
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" php_version ${php_version})
execute_process(COMMAND ${LARDER_PHP_CONFIG} --phpapi OUTPUT_VARIABLE php_api
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

list(APPEND CPACK_COMPONENTS_ALL php)
set(CPACK_DEBIAN_PHP_PACKAGE_NAME php-larder)
set(CPACK_DEBIAN_PHP_PACKAGE_SECTION php)
set(CPACK_DEBIAN_PHP_DESCRIPTION "${about}This package has the PHP extension, which stands in for \
APCu and keeps\nsessions.")
set(CPACK_DEBIAN_PHP_PACKAGE_DEPENDS "php-common, php${php_version}-common, phpapi-${php_api}")
set(CPACK_DEBIAN_PHP_PACKAGE_SUGGESTS larder)
foreach(file conffiles postinst postrm)
  configure_file(php/${file}.in php/${file} @ONLY)
  list(APPEND CPACK_DEBIAN_PHP_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/php/${file})
endforeach()

install(TARGETS larder_php DESTINATION lib/php/${php_api} COMPONENT php EXCLUDE_FROM_ALL)
install(FILES php/larder.ini DESTINATION /etc/php/${php_version}/mods-available
        COMPONENT php EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_SOURCE_DIR}/client/php/stubs/larder.php
        DESTINATION ${CMAKE_INSTALL_DATADIR}/php/larder COMPONENT php EXCLUDE_FROM_ALL)
