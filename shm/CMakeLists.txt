# Headers only, so that the static client library stands alone.
find_package(Boost 1.74 REQUIRED)
pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8.0)

add_library(larder_shm INTERFACE)
target_include_directories(larder_shm INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(larder_shm SYSTEM INTERFACE ${XXHASH_INCLUDE_DIRS})
target_link_libraries(larder_shm INTERFACE Boost::headers Threads::Threads)
