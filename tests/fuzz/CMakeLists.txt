# scripts/fuzz builds and runs these. Other builds only declare their sources, for clang-tidy.

find_package(fmt REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

add_library(fuzz_support OBJECT EXCLUDE_FROM_ALL harness.cpp)
target_link_libraries(fuzz_support PUBLIC larder_shm fmt::fmt)

if(LARDER_FUZZ)
  # Only what the targets reach, and as one unit for each library, which is much faster to compile.
  add_custom_target(fuzzers)
  add_library(fuzz_subject STATIC)
  set_target_properties(fuzz_subject PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_link_libraries(fuzz_subject PUBLIC larder_shm fmt::fmt PkgConfig::ZSTD)
  foreach(library base disk store expiry eviction commands ipc persist)
    larder_sources_of(sources ${library})
    if(library MATCHES "base|ipc|persist")
      list(FILTER sources INCLUDE REGEX "/(glob|text|connection|files|loader)\\.cpp$")
    endif()
    target_sources(fuzz_subject PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${library})
  endforeach()

  set(connection ${PROJECT_SOURCE_DIR}/daemon/ipc/connection.cpp)
  get_source_file_property(options ${connection} TARGET_DIRECTORY larder_ipc COMPILE_OPTIONS)
  set_source_files_properties(${connection} PROPERTIES COMPILE_OPTIONS "${options}")
endif()

# larder_fuzzer(NAME SOURCE...) declares NAME_fuzz, whose sources define what harness.hpp asks for.
function(larder_fuzzer name)
  if(LARDER_FUZZ)
    add_executable(${name}_fuzz ${ARGN})
    target_link_libraries(${name}_fuzz PRIVATE fuzz_subject -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name}_fuzz)
  else()
    add_library(${name}_fuzz OBJECT EXCLUDE_FROM_ALL ${ARGN})
  endif()
  target_link_libraries(${name}_fuzz PRIVATE fuzz_support)
endfunction()

larder_fuzzer(channel channel_fuzz.cpp)
larder_fuzzer(journal journal_fuzz.cpp saved_file.cpp)
larder_fuzzer(snapshot snapshot_fuzz.cpp saved_file.cpp)
