larder_library(commands
  SOURCES call.cpp client.cpp command_table.cpp commands.cpp deadline_commands.cpp
          edit_operations.cpp engine.cpp gathering.cpp key_commands.cpp key_operations.cpp
          leases.cpp operations.cpp progress.cpp publish_commands.cpp router.cpp
          script_commands.cpp server_commands.cpp slow_log.cpp statistics.cpp string_commands.cpp
          string_operations.cpp transaction.cpp walk_commands.cpp
  LINK larder_eviction larder_expiry larder_lua larder_pubsub)
