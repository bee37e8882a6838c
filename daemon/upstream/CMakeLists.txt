pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

larder_library(upstream
  SOURCES absences.cpp connection.cpp link.cpp near_cache.cpp node.cpp routing.cpp slots.cpp
          waiting_copies.cpp writes.cpp
  LINK larder_commands)
target_link_libraries(larder_upstream PRIVATE PkgConfig::hiredis)
