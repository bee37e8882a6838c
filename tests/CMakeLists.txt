find_package(GTest REQUIRED)

# Only with the sanitizers: clang-tidy reads the other build's commands, and cannot load a header
# that GCC has precompiled.
if(LARDER_SANITIZE)
  file(CONFIGURE OUTPUT gtest_header.cpp CONTENT "")
  add_library(gtest_header OBJECT ${CMAKE_CURRENT_BINARY_DIR}/gtest_header.cpp)
  target_link_libraries(gtest_header PRIVATE GTest::gtest_main)
  target_compile_options(gtest_header PRIVATE -O0)
  target_precompile_headers(gtest_header PRIVATE <gtest/gtest.h>)
endif()

# larder_test(NAME SOURCES ... LINK ...) declares the GoogleTest program NAME_test.
function(larder_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${ARG_LINK} GTest::gtest_main)
  # Optimising GoogleTest's macros costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  if(LARDER_SANITIZE)
    target_precompile_headers(${name}_test REUSE_FROM gtest_header)
    # A test whose flags do not match just parses the header.
    target_compile_options(${name}_test PRIVATE -Wno-error=invalid-pch)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_subdirectory(support)
add_subdirectory(config)
add_subdirectory(unit)
add_subdirectory(lua)
add_subdirectory(integration)
add_subdirectory(api)
add_subdirectory(system)
add_subdirectory(python)
add_subdirectory(php)
add_subdirectory(crash)
add_subdirectory(spin)
add_subdirectory(fuzz)
add_subdirectory(persistence)
add_subdirectory(simulation)
add_subdirectory(release)
