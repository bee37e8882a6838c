larder_library(store
  SOURCES accounts.cpp collection.cpp demand.cpp dict.cpp dict_recovery.cpp expires.cpp heap.cpp
          items.cpp keyspace.cpp recovery.cpp reservation.cpp revision.cpp revision_balance.cpp
          revision_build.cpp revision_leaves.cpp room.cpp room_plan.cpp slice.cpp trees.cpp
          trees_recovery.cpp upkeep.cpp
  LINK larder_shm larder_base)
