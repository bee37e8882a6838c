larder_test(persistence
  SOURCES churn_test.cpp journal_budget_test.cpp meddling_test.cpp restart_test.cpp
          saved_collections_test.cpp snapshot_scan_test.cpp
  LINK store_rig larder_persist larder_resp larder_test_support)

add_library(slow_disk MODULE slow_disk.c)
larder_pytests()

add_subdirectory(crash)
add_subdirectory(simulation)
add_subdirectory(torture)
