# Thousands of recoveries are slow under the sanitizers, which see recovery in tests/persistence.
if(LARDER_SANITIZE)
  return()
endif()

# The store again, with its crash points.
larder_sources_of(store_sources store)
add_library(crash_subject STATIC ${store_sources})
target_compile_definitions(crash_subject PUBLIC LARDER_CRASH_POINTS)
target_compile_options(crash_subject PRIVATE -O1)
target_link_libraries(crash_subject PUBLIC larder_shm)

add_library(crash_support STATIC writer.cpp)
target_compile_options(crash_support PRIVATE -O1)
target_link_libraries(crash_support PUBLIC crash_subject)

larder_test(crash SOURCES crash_test.cpp LINK crash_support)
