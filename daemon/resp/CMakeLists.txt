larder_library(resp
  SOURCES client_commands.cpp client_line.cpp client_list_commands.cpp connection_commands.cpp
          front.cpp hub.cpp labels.cpp output.cpp parser.cpp session.cpp subscribe_commands.cpp
          tracked_keys.cpp tracking.cpp tracking_commands.cpp transaction_commands.cpp watches.cpp
  LINK larder_commands)
