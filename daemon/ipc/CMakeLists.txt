larder_library(ipc SOURCES connection.cpp front.cpp LINK larder_commands)
