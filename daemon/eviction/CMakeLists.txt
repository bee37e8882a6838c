larder_library(eviction
  SOURCES access_tracker.cpp evictor.cpp queued_victims.cpp random_victims.cpp ranked_victims.cpp
  LINK larder_store larder_config)
