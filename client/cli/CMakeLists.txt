find_package(nlohmann_json 3.10 REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

add_executable(larder-cli
               arguments.cpp backup.cpp collection_commands.cpp command.cpp expiry_commands.cpp
               file_commands.cpp main.cpp options.cpp output.cpp read_commands.cpp replacement.cpp
               reply_output.cpp script_commands.cpp server_commands.cpp write_commands.cpp
               entry.cpp export.cpp import.cpp importer.cpp json_fields.cpp json_lines.cpp
               key_copier.cpp left_out.cpp redis_connection.cpp redis_import.cpp redis_source.cpp
               staged_collection.cpp
               activity.cpp dashboard.cpp info.cpp json.cpp prefixes.cpp refusals.cpp screen.cpp
               top.cpp
               hot_keys.cpp recorder.cpp traffic_commands.cpp)
target_link_libraries(larder-cli PRIVATE larder_base larder_client_static larder_config larder_disk
                                         nlohmann_json::nlohmann_json PkgConfig::hiredis)
install(TARGETS larder-cli COMPONENT daemon)
