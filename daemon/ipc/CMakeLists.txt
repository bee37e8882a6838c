larder_library(ipc
  SOURCES front.cpp outbox.cpp receiver.cpp receiver_commands.cpp receiver_replies.cpp
          receiver_sessions.cpp report_collector.cpp touch_collector.cpp
  LINK larder_commands)
# Boost adds a client's index to a pointer before drain() can check the sum, so the sum must wrap
# rather than be undefined.
target_compile_options(larder_ipc PRIVATE -fno-strict-overflow -fno-sanitize=pointer-overflow)
