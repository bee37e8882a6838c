larder_test(integration
  SOURCES access_test.cpp channel_test.cpp clients_test.cpp collection_races_test.cpp
          collections_test.cpp compute_test.cpp limits_test.cpp reader_slots_test.cpp reads_test.cpp
          rights_test.cpp scripts_test.cpp waking_test.cpp
  LINK larder_test_support larder_shm)
larder_test(session
  SOURCES session_calls_test.cpp session_failures_test.cpp session_leases_test.cpp
          session_near_cache_test.cpp
  LINK larder_test_support larder_shm)
