larder_library(persist
  SOURCES coverage.cpp directory.cpp files.cpp journal.cpp journal_budget.cpp loader.cpp
          persistence.cpp replay_plan.cpp restore.cpp segment_move.cpp snapshot_scan.cpp
          snapshotter.cpp takeover.cpp threads.cpp
  LINK larder_commands larder_disk)
