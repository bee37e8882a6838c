# The extension as <build>/lib/php/larder.so, for the tests and the Debian package. config.m4 builds
# the same with phpize.
find_program(LARDER_PHP_CONFIG php-config REQUIRED)
execute_process(COMMAND ${LARDER_PHP_CONFIG} --include-dir OUTPUT_VARIABLE headers
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# The client once more, for a module that may find PHP's reserve of thread-local storage used up.
file(GLOB sources CONFIGURE_DEPENDS ../src/*.cpp)
add_library(larder_php_client STATIC ${sources})
target_include_directories(larder_php_client PUBLIC ../include)
target_link_libraries(larder_php_client PRIVATE larder_shm Threads::Threads)
target_compile_definitions(larder_php_client PRIVATE
  LARDER_VERSION="${PROJECT_VERSION}" LARDER_TLS_MODEL="local-dynamic")
target_compile_options(larder_php_client PUBLIC -fno-plt)
set_target_properties(larder_php_client PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  EXPORT_COMPILE_COMMANDS OFF)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(larder_php MODULE ${sources})
target_include_directories(larder_php SYSTEM PRIVATE
  ${headers} ${headers}/main ${headers}/Zend ${headers}/TSRM)
target_compile_definitions(larder_php PRIVATE ZEND_ENABLE_STATIC_TSRMLS_CACHE=1)
# PHP's macros name the parameters of the functions that they declare.
target_compile_options(larder_php PRIVATE -Wno-unused-parameter)
target_link_libraries(larder_php PRIVATE larder_php_client)
# Never unloaded, since the client leaves handlers for fork and for the end of a thread.
target_link_options(larder_php PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map LINKER:-z,nodelete)
set_target_properties(larder_php PROPERTIES
  PREFIX "" OUTPUT_NAME larder LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/php
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
