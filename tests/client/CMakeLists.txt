larder_test(client
  SOURCES access_test.cpp channel_test.cpp clients_test.cpp collection_races_test.cpp
          collections_test.cpp compute_test.cpp limits_test.cpp reader_slots_test.cpp reads_test.cpp
          recording_test.cpp rights_test.cpp scripts_test.cpp waking_test.cpp
  LINK larder_test_support larder_shm)
larder_test(client_session
  SOURCES session/calls_test.cpp session/failures_test.cpp session/leases_test.cpp
          session/near_cache_test.cpp
  LINK larder_test_support larder_shm)

add_subdirectory(api)
