# Compiler settings shared by every target, and the shorthand that each folder declares itself with.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${LARDER_WERROR}>:-Werror>)
if(LARDER_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# larder_library(NAME SOURCES ... LINK ...) declares the internal library larder_NAME.
function(larder_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_library(larder_${name} STATIC ${ARG_SOURCES})
  target_include_directories(larder_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(larder_${name} PUBLIC ${ARG_LINK})
endfunction()
