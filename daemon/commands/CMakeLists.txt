larder_library(commands
  SOURCES call.cpp client.cpp collection_keys.cpp combination.cpp combining_commands.cpp
          command_table.cpp commands.cpp deadline_commands.cpp delete_matching.cpp
          edit_operations.cpp editor.cpp engine.cpp gathering.cpp hash_commands.cpp key_commands.cpp
          key_operations.cpp leases.cpp list_commands.cpp member_commands.cpp member_replies.cpp
          numbers.cpp operations.cpp pop_commands.cpp progress.cpp publish_commands.cpp
          range_commands.cpp record_commands.cpp recording.cpp router.cpp score_commands.cpp
          script_commands.cpp server_commands.cpp set_commands.cpp slow_log.cpp statistics.cpp
          string_commands.cpp string_operations.cpp transaction.cpp transparent.cpp
          walk_commands.cpp
  LINK larder_eviction larder_expiry larder_lua larder_pubsub)
