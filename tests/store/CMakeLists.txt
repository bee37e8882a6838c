# The engine on private memory, and a model to check it against. Other folders link it too.
add_library(store_rig STATIC collection_model.cpp model.cpp rig.cpp workload.cpp)
target_include_directories(store_rig PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(store_rig PUBLIC larder_commands GTest::gtest)
if(NOT LARDER_SANITIZE)
  target_compile_options(store_rig PRIVATE -O0)
endif()

larder_test(store
  SOURCES collection_test.cpp invariant_test.cpp model_test.cpp primitives_test.cpp
          recovery_test.cpp room_plan_test.cpp
  LINK store_rig)

add_subdirectory(spin)
