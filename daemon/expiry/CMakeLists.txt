larder_library(expiry SOURCES cycle.cpp LINK larder_store)
