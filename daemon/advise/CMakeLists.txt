add_executable(larder-advise main.cpp options.cpp plot.cpp replay.cpp report.cpp trace.cpp)
target_link_libraries(larder-advise PRIVATE larder_commands larder_config)
install(TARGETS larder-advise COMPONENT daemon)
