find_package(fmt REQUIRED)

add_executable(larder-demo demo.cpp)
target_link_libraries(larder-demo PRIVATE larder_test_support fmt::fmt)

if(BUILD_TESTING)
  add_test(NAME demo COMMAND larder-demo $<TARGET_FILE:larderd>)
  set_tests_properties(demo PROPERTIES TIMEOUT 120)
endif()
