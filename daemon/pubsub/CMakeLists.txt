larder_library(pubsub SOURCES channels.cpp notifier.cpp LINK larder_store larder_config)
