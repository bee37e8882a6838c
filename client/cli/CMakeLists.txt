find_package(nlohmann_json 3.10 REQUIRED)

add_executable(larder-cli
               arguments.cpp backup.cpp command.cpp expiry_commands.cpp export.cpp file_commands.cpp
               import.cpp json_lines.cpp main.cpp options.cpp output.cpp read_commands.cpp
               replacement.cpp reply_output.cpp script_commands.cpp server_commands.cpp
               write_commands.cpp
               activity.cpp dashboard.cpp info.cpp json.cpp prefixes.cpp refusals.cpp screen.cpp
               top.cpp)
target_link_libraries(larder-cli PRIVATE larder_base larder_client_static larder_disk
                                         nlohmann_json::nlohmann_json)
install(TARGETS larder-cli COMPONENT daemon)
