# scripts/fuzz builds and runs these. Other builds only declare their sources, for clang-tidy.

add_library(fuzz_support OBJECT EXCLUDE_FROM_ALL harness.cpp)
target_link_libraries(fuzz_support PUBLIC larder_ipc larder_persist larder_resp)

if(LARDER_FUZZ)
  add_custom_target(fuzzers)
endif()

# larder_fuzzer(NAME SOURCE...) declares NAME_fuzz, whose sources define what harness.hpp asks for.
function(larder_fuzzer name)
  if(LARDER_FUZZ)
    add_executable(${name}_fuzz ${ARGN})
    target_link_libraries(${name}_fuzz PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name}_fuzz)
  else()
    add_library(${name}_fuzz OBJECT EXCLUDE_FROM_ALL ${ARGN})
  endif()
  target_link_libraries(${name}_fuzz PRIVATE fuzz_support)
endfunction()

larder_fuzzer(channel channel_fuzz.cpp)
larder_fuzzer(journal journal_fuzz.cpp saved_file.cpp)
larder_fuzzer(reply reply_fuzz.cpp ${PROJECT_SOURCE_DIR}/daemon/upstream/reply_parser.cpp)
larder_fuzzer(resp resp_fuzz.cpp)
larder_fuzzer(segment segment_fuzz.cpp)
target_include_directories(segment_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/client/include)
larder_fuzzer(snapshot snapshot_fuzz.cpp saved_file.cpp)
