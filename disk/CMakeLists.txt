pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
larder_library(disk SOURCES file_system.cpp members.cpp reader.cpp writer.cpp
               LINK larder_base PkgConfig::ZSTD)
