# The engine on private memory, and a model to check it against.
add_library(unit_support STATIC collection_model.cpp model.cpp rig.cpp workload.cpp)
target_include_directories(unit_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(unit_support PUBLIC larder_commands GTest::gtest)
target_compile_options(unit_support PRIVATE -O0)

larder_test(unit
  SOURCES collection_test.cpp cycle_test.cpp
    eviction_test.cpp invariant_test.cpp journal_budget_test.cpp model_test.cpp
    primitives_test.cpp ranking_test.cpp recovery_test.cpp reply_parser_test.cpp room_plan_test.cpp
    s3fifo_test.cpp saved_collections_test.cpp
    slices_model_test.cpp slices_test.cpp snapshot_scan_test.cpp transaction_test.cpp
    transfer_test.cpp waiting_test.cpp
  LINK unit_support larder_ipc larder_persist larder_resp larder_test_support larder_upstream)
