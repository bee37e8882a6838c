pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

larder_library(server
  SOURCES cgroup.cpp control_file.cpp figures.cpp info.cpp listening_socket.cpp live_settings.cpp
          loop.cpp maxmemory.cpp metrics.cpp segment_file.cpp segment_files.cpp server.cpp
          service.cpp tmpfs.cpp
  LINK larder_ipc larder_metrics larder_persist larder_resp larder_upstream PkgConfig::SYSTEMD)
target_compile_definitions(larder_server PRIVATE LARDER_VERSION="${PROJECT_VERSION}")

add_executable(larderd main.cpp)
target_link_libraries(larderd PRIVATE larder_server)
install(TARGETS larderd COMPONENT daemon)
