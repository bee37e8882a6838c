larder_test(eviction
  SOURCES cycle_test.cpp database_limits_test.cpp eviction_test.cpp ranking_test.cpp s3fifo_test.cpp
  LINK store_rig)
larder_pytests()
