find_package(spdlog REQUIRED)

add_executable(larder-simulation
               disk.cpp faults.cpp host.cpp lifetimes.cpp main.cpp model.cpp run.cpp state.cpp
               workload.cpp)
# The store with its crash points comes first, so that the linker takes nothing from the other one.
target_link_libraries(larder-simulation PRIVATE store_with_crash_points larder_persist spdlog::spdlog)
add_test(NAME persistence_simulation
         COMMAND larder-simulation --seeds $<IF:$<BOOL:${LARDER_SANITIZE}>,300,1000>)
set_tests_properties(persistence_simulation PROPERTIES TIMEOUT 600)
