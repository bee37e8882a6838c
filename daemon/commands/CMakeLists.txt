larder_library(commands
  SOURCES commands.cpp edits.cpp engine.cpp forwarding.cpp keys.cpp leases.cpp progress.cpp
          strings.cpp
  LINK larder_eviction larder_expiry)
