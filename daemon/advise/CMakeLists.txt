add_executable(larder-advise findings.cpp main.cpp options.cpp plot.cpp recorded_trace.cpp
                             replay.cpp report.cpp sample.cpp trace.cpp)
target_link_libraries(larder-advise PRIVATE larder_commands larder_config)
install(TARGETS larder-advise COMPONENT daemon)
