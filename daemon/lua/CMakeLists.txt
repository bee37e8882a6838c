pkg_check_modules(LUA REQUIRED IMPORTED_TARGET lua5.1-bitop lua5.1)
larder_library(lua
  SOURCES base_library.cpp compiler.cpp coroutine_library.cpp interpreter.cpp json_decoder.cpp
          json_encoder.cpp json_library.cpp meter.cpp number_libraries.cpp pattern.cpp read_only.cpp
          recorded_reply.cpp redis_library.cpp returned_value.cpp sandbox.cpp script_cache.cpp
          script_log.cpp sha1.cpp shebang.cpp string_library.cpp table_library.cpp
  LINK larder_base PkgConfig::LUA)
# A short script spends much of its time in calls to Lua's shared library, and this shortens each.
target_compile_options(larder_lua PRIVATE -fno-plt)
