# Free of GoogleTest: the benchmark and the demonstration start their processes with it too.
larder_library(test_support SOURCES daemon.cpp interrupt.cpp process.cpp scratch.cpp
               LINK larder::client)
target_compile_definitions(larder_test_support PRIVATE LARDERD_PATH="$<TARGET_FILE:larderd>"
                           TOOLS_FOLDER="${PROJECT_SOURCE_DIR}/build-tools")
add_dependencies(larder_test_support larderd)
