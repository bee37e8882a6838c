larder_library(resp
  SOURCES channels.cpp command_table.cpp connection_commands.cpp deadline_commands.cpp dispatch.cpp
          front.cpp key_commands.cpp notifier.cpp output.cpp parser.cpp pubsub_commands.cpp
          server_commands.cpp session.cpp string_commands.cpp transaction_commands.cpp
          upstream_commands.cpp watches.cpp
  LINK larder_commands)
