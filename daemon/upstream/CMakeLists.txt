find_package(OpenSSL 3 REQUIRED)

larder_library(upstream
  SOURCES catalog.cpp collection_copies.cpp connection.cpp copies.cpp expiring_keys.cpp failure.cpp
          forwarder.cpp forwarder_records.cpp forwarder_state.cpp greeting.cpp hot_keys.cpp link.cpp
          near_cache.cpp node.cpp pattern_walk.cpp reply_parser.cpp routing.cpp sentinels.cpp
          slot_table.cpp slots.cpp socket.cpp splitting.cpp tls.cpp waiting_copies.cpp writes.cpp
  LINK larder_commands)
target_link_libraries(larder_upstream PRIVATE OpenSSL::SSL)
