# Compiler settings shared by every target, and the shorthand that each folder declares itself with.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${LARDER_WERROR}>:-Werror>)
if(LARDER_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # Instrumented, GCC takes every empty std::optional for a value that was never set.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_link_options(-fsanitize=address,undefined)
endif()

if(LARDER_SANITIZE_THREADS)
  # GCC warns that it does not model fences, which only the protocols between processes use.
  add_compile_options(-fsanitize=thread $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=thread)
endif()

if(LARDER_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# larder_library(NAME SOURCES ... LINK ...) declares the internal library larder_NAME.
function(larder_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_library(larder_${name} STATIC ${ARG_SOURCES})
  target_include_directories(larder_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(larder_${name} PUBLIC ${ARG_LINK})
endfunction()

# larder_sources_of(OUT NAME...) lists the sources of internal libraries, for a test that builds
# them its own way.
function(larder_sources_of out)
  set(all)
  foreach(name IN LISTS ARGN)
    get_target_property(sources larder_${name} SOURCES)
    get_target_property(folder larder_${name} SOURCE_DIR)
    list(TRANSFORM sources PREPEND ${folder}/)
    list(APPEND all ${sources})
  endforeach()
  set(${out} ${all} PARENT_SCOPE)
endfunction()
