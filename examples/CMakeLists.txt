find_package(fmt REQUIRED)

add_executable(larder-demo demo.cpp)
target_link_libraries(larder-demo PRIVATE larder_test_support fmt::fmt)

if(BUILD_TESTING)
  add_test(NAME demo COMMAND larder-demo $<TARGET_FILE:larderd>)
  set_tests_properties(demo PROPERTIES TIMEOUT 120)

  add_executable(larder-asio asio.cpp)
  find_package(Boost 1.74 REQUIRED)
  target_link_libraries(larder-asio PRIVATE larder::client Boost::headers Threads::Threads)
  # Optimising Asio's templates costs more time than it saves.
  target_compile_options(larder-asio PRIVATE -O0)
  add_dependencies(larder-asio larderd)
  add_test(NAME asio COMMAND larder-asio)
  set_tests_properties(asio PROPERTIES TIMEOUT 120 ENVIRONMENT LARDERD=$<TARGET_FILE:larderd>)
endif()
