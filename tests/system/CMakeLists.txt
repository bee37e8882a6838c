# The distribution's Python, which is the one that sees the distribution's pytest.
set(LARDER_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that runs the system tests")

add_library(slow_disk MODULE slow_disk.c)

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
if(LARDER_SANITIZE)
  # These package the build or link other programs to it, which needs the ordinary build.
  list(FILTER scripts EXCLUDE REGEX "/test_(consumers|packages|phpize|readme)\\.py$")
endif()
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "^test_" "system_" name ${name})
  add_test(NAME ${name} COMMAND ${LARDER_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES
                       TIMEOUT 600 ENVIRONMENT LARDER_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
