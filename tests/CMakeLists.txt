find_package(GTest REQUIRED)

# The distribution's Python, which is the one that sees the distribution's pytest.
set(LARDER_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that runs the tests")

# Only with the sanitizers: clang-tidy reads the other build's commands, and cannot load a header
# that GCC has precompiled.
if(LARDER_SANITIZE)
  file(CONFIGURE OUTPUT gtest_header.cpp CONTENT "")
  add_library(gtest_header OBJECT ${CMAKE_CURRENT_BINARY_DIR}/gtest_header.cpp)
  target_link_libraries(gtest_header PRIVATE GTest::gtest_main)
  target_compile_options(gtest_header PRIVATE -O0)
  target_precompile_headers(gtest_header PRIVATE <gtest/gtest.h>)
endif()

# larder_test(NAME SOURCES ... LINK ...) declares the GoogleTest program NAME_test, and the test
# NAME, which begins with the folder's name.
function(larder_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${ARG_LINK} GTest::gtest_main)
  # Optimising GoogleTest's macros costs more time than it saves, except where a sanitized engine
  # runs in the test's own process: the linker gives it the test's copies of inline functions.
  if(NOT LARDER_SANITIZE)
    target_compile_options(${name}_test PRIVATE -O0)
  elseif(NOT store_rig IN_LIST ARG_LINK)
    target_compile_options(${name}_test PRIVATE -O0)
    target_precompile_headers(${name}_test REUSE_FROM gtest_header)
    # A test whose flags do not match just parses the header.
    target_compile_options(${name}_test PRIVATE -Wno-error=invalid-pch)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

# What a test needs to find the built programs. The tests use no plugin of pytest's, so they load
# none of those that the machine happens to have.
set(test_environment LARDER_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                     PYTHONPATH=${PROJECT_BINARY_DIR}/python
                     PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)

# larder_pytests([EXCEPT NAME...] [ENVIRONMENT VARIABLE=VALUE...]) makes each test_NAME.py of the
# current folder the test FOLDER_NAME.
function(larder_pytests)
  cmake_parse_arguments(ARG "" "" "EXCEPT;ENVIRONMENT" ${ARGN})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
  foreach(script IN LISTS scripts)
    string(REGEX REPLACE "^.*/test_(.*)\\.py$" "\\1" name ${script})
    if(NOT name IN_LIST ARG_EXCEPT)
      add_test(NAME ${folder}_${name} COMMAND ${LARDER_PYTHON} -m pytest -q ${script})
      set_tests_properties(${folder}_${name} PROPERTIES
                           TIMEOUT 600 ENVIRONMENT "${test_environment};${ARG_ENVIRONMENT}")
    endif()
  endforeach()
endfunction()

add_subdirectory(support)
add_subdirectory(store)
add_subdirectory(eviction)
add_subdirectory(client)
add_subdirectory(commands)
add_subdirectory(lua)
add_subdirectory(persistence)
add_subdirectory(upstream)
add_subdirectory(libraries)
add_subdirectory(cli)
add_subdirectory(advise)
add_subdirectory(config)
add_subdirectory(server)
add_subdirectory(metrics)
add_subdirectory(packaging)
add_subdirectory(python)
add_subdirectory(php)
add_subdirectory(node)
add_subdirectory(release)
add_subdirectory(fuzz)
add_subdirectory(tools)
