find_package(CLI11 REQUIRED)
pkg_check_modules(TOMLPLUSPLUS REQUIRED IMPORTED_TARGET tomlplusplus)
pkg_check_modules(LIBXXHASH REQUIRED IMPORTED_TARGET libxxhash)

larder_library(config
  SOURCES addresses.cpp command_line.cpp config.cpp database.cpp password.cpp paths.cpp
          redis_conf.cpp setting_table.cpp text_file.cpp toml_file.cpp upstream.cpp values.cpp
  LINK larder_base)
target_link_libraries(larder_config PRIVATE CLI11::CLI11 PkgConfig::TOMLPLUSPLUS
                      PkgConfig::LIBXXHASH)

# CLI11 runs once and takes long to optimise.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS LARDER_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
