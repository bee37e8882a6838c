larder_library(store
  SOURCES dict.cpp dict_recovery.cpp expires.cpp heap.cpp items.cpp keyspace.cpp recovery.cpp
          reservation.cpp room.cpp room_plan.cpp upkeep.cpp
  LINK larder_shm larder_base)
