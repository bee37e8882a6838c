# Lays the package out in <build>/node, for the tests and the benchmark. Users install with npm.
set(package ${PROJECT_BINARY_DIR}/node/larder)

add_library(larder_node MODULE src/addon.cpp)
target_include_directories(larder_node SYSTEM PRIVATE ${LARDER_NODE_API_HEADERS})
target_compile_definitions(larder_node PRIVATE NAPI_VERSION=8)
target_compile_options(larder_node PRIVATE -fno-plt)
target_link_libraries(larder_node PRIVATE larder::client_static)
# Never unloaded, since a worker's thread calls into it as it exits.
target_link_options(larder_node PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map LINKER:-z,nodelete)
set_target_properties(larder_node PROPERTIES
  OUTPUT_NAME larder PREFIX "" SUFFIX .node LIBRARY_OUTPUT_DIRECTORY ${package}/build
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# These are copies, because Node would follow a link and then look for the addon in the source.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} package.json lib/*)
foreach(file IN LISTS files)
  add_custom_command(OUTPUT ${package}/${file} DEPENDS ${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${package}/${file})
endforeach()
list(TRANSFORM files PREPEND ${package}/)
add_custom_target(larder_node_files DEPENDS ${files})
add_dependencies(larder_node larder_node_files)
