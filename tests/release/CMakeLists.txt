# Holds today's programs to what the release promised. The pins need nothing but today's source.
larder_test(release_pins
  SOURCES channel_layout_test.cpp disk_layout_test.cpp reply_bytes_test.cpp request_bytes_test.cpp
          segment_layout_test.cpp
  LINK larder_test_support larder_shm)
# Boost's queues keep Channel from having a standard layout, but GCC and Clang know its offsets.
target_compile_options(release_pins_test PRIVATE -Wno-invalid-offsetof)

# The rest runs the release itself, which is worth compiling only once.
if(LARDER_SANITIZE OR LARDER_FUZZ)
  return()
endif()

set(commit f26971d20777e1caf3691a29e9ac0a54e950da88)
set(release ${CMAKE_CURRENT_BINARY_DIR}/${commit})

# This happens now and not in the build, because clang-tidy needs the released header too.
include(extract.cmake)
extract_commit(${commit} ${release}/source obstacle)

# CTest hides what a skipped test prints, so it is told to print the reason after its last test.
set(ctest_settings ${PROJECT_BINARY_DIR}/CTestCustom.cmake)
if(obstacle)
  string(CONCAT reason
    "The release's tests are skipped: they build commit ${commit} from git history, and "
    "${obstacle}, and then run scripts/test or cmake again.")
  message(NOTICE "${reason}")
  set(reason_file ${CMAKE_CURRENT_BINARY_DIR}/why_skipped.txt)
  file(WRITE ${reason_file} "${reason}\n")
  file(WRITE ${ctest_settings}
       "set(CTEST_CUSTOM_POST_TEST [[\"${CMAKE_COMMAND}\" -E cat \"${reason_file}\"]])\n")
  add_test(NAME release_programs COMMAND ${CMAKE_COMMAND} -E cat ${reason_file})
  set_tests_properties(release_programs PROPERTIES SKIP_REGULAR_EXPRESSION "are skipped")
else()
  file(REMOVE ${ctest_settings})

  # No format depends on the optimiser, and without it the build takes much less time.
  include(ExternalProject)
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(released_library ${release}/build/lib/liblarder.so)
  ExternalProject_Add(release_programs
    PREFIX ${release}/steps SOURCE_DIR ${release}/source BINARY_DIR ${release}/build
    CMAKE_ARGS --log-level=WARNING -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=None
               "-DCMAKE_CXX_FLAGS=-O0 -DNDEBUG" -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
               -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    BUILD_COMMAND ${CMAKE_COMMAND} --build . --parallel ${cores}
                  --target larderd larder-cli larder_client
    BUILD_BYPRODUCTS ${released_library}
    INSTALL_COMMAND "")

  # It has no run path, so that each test must say which library it is to load.
  add_executable(release-client client/collections.cpp client/fixed_keys.cpp client/load.cpp
                                client/main.cpp client/operations.cpp)
  target_include_directories(release-client PRIVATE ${release}/source/client/include
                                                    ${PROJECT_SOURCE_DIR})
  target_link_libraries(release-client PRIVATE ${released_library} Threads::Threads)
  target_compile_options(release-client PRIVATE -O0)
  set_target_properties(release-client PROPERTIES SKIP_BUILD_RPATH ON)
  add_dependencies(release-client release_programs)

  larder_pytests(ENVIRONMENT LARDER_RELEASE_DIR=${release}/build)
endif()
