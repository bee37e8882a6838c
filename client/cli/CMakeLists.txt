add_executable(larder-cli
               arguments.cpp command.cpp expiry_commands.cpp file_commands.cpp main.cpp options.cpp
               output.cpp read_commands.cpp server_commands.cpp write_commands.cpp)
target_link_libraries(larder-cli PRIVATE larder_base larder_client_static larder_disk)
install(TARGETS larder-cli)
