larder_library(persist
  SOURCES coverage.cpp disk_thread.cpp files.cpp journal.cpp loader.cpp persistence.cpp snapshot_scan.cpp
  LINK larder_commands larder_disk)
