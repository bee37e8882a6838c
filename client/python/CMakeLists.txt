# Lays the package out in <build>/python, for the tests and the benchmark. Users install with pip.
set(Python3_EXECUTABLE ${LARDER_PYTHON})
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/larder)
Python3_add_library(larder_python MODULE src/module.cpp)
target_link_libraries(larder_python PRIVATE larder::client_static)
target_link_options(larder_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
set_target_properties(larder_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/larder larder/*.py)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/larder/${module} ${package}/${module} SYMBOLIC)
endforeach()
