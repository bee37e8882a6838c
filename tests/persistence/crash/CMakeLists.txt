# The store again, with its crash points. The simulation links it too.
larder_sources_of(store_sources store)
add_library(store_with_crash_points STATIC ${store_sources})
target_compile_definitions(store_with_crash_points PUBLIC LARDER_CRASH_POINTS)
target_link_libraries(store_with_crash_points PUBLIC larder_shm)

# Thousands of recoveries are slow under the sanitizers, which see recovery in the torture.
if(LARDER_SANITIZE)
  return()
endif()

target_compile_options(store_with_crash_points PRIVATE -O1)

add_library(crash_support STATIC writer.cpp)
target_compile_options(crash_support PRIVATE -O1)
target_link_libraries(crash_support PUBLIC store_with_crash_points)

larder_test(persistence_crash SOURCES collection_crash_test.cpp crash_test.cpp LINK crash_support)
