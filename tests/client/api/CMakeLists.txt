larder_test(client_api
  SOURCES client_test.cpp collection_test.cpp script_test.cpp testing_test.cpp waiting_test.cpp
  LINK larder_test_support)

add_executable(api_c_test c_test.c)
set_target_properties(api_c_test PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
target_compile_options(api_c_test PRIVATE -Wpedantic)
target_link_libraries(api_c_test PRIVATE larder_client_static)

add_dependencies(client_api_test api_c_test)
target_compile_definitions(client_api_test PRIVATE C_TEST_PATH="$<TARGET_FILE:api_c_test>")
