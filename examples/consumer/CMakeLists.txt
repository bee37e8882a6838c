# A project of its own, to copy. It uses the installed Larder, or with -DLARDER_GIT_URL=... builds
# the client library from source.
cmake_minimum_required(VERSION 3.22)
project(visits LANGUAGES CXX)

set(LARDER_GIT_URL "" CACHE STRING "Larder's git repository; empty for the installed library")
set(LARDER_GIT_TAG main CACHE STRING "The branch, tag or commit to build")

if(LARDER_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(larder GIT_REPOSITORY ${LARDER_GIT_URL} GIT_TAG ${LARDER_GIT_TAG})
  FetchContent_MakeAvailable(larder)
else()
  find_package(larder 0.1 REQUIRED)
endif()

add_executable(visits visits.cpp)
target_link_libraries(visits PRIVATE larder::client)
