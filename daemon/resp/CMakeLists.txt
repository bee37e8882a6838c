larder_library(resp
  SOURCES connection_commands.cpp front.cpp hub.cpp output.cpp parser.cpp session.cpp
          subscribe_commands.cpp transaction_commands.cpp watches.cpp
  LINK larder_commands)
