larder_library(persist
  SOURCES collection_filler.cpp collection_scan.cpp coverage.cpp directory.cpp files.cpp journal.cpp
          journal_budget.cpp loader.cpp member_plan.cpp persistence.cpp recorder.cpp replay_plan.cpp
          restore.cpp segment_move.cpp snapshot_scan.cpp snapshotter.cpp takeover.cpp threads.cpp
  LINK larder_commands larder_disk)
