find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
larder_library(base
  SOURCES access_log.cpp cluster_slot.cpp event_loop.cpp glob.cpp log.cpp redis_url.cpp text.cpp
  LINK larder_shm fmt::fmt spdlog::spdlog)
