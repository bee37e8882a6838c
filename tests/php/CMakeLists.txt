# PHP cannot load an extension that needs a sanitizer's or libFuzzer's runtime.
if(LARDER_SANITIZE OR LARDER_SANITIZE_THREADS OR LARDER_FUZZ)
  return()
endif()

# These tests use no plugin of pytest's, and loading the installed ones takes longer than most do.
set(environment LARDER_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
                PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
if(NOT LARDER_BENCH)
  list(FILTER scripts EXCLUDE REGEX "/test_bench\\.py$")
endif()
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "^test_" "php_" name ${name})
  add_test(NAME ${name} COMMAND ${LARDER_PYTHON} -m pytest -q -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
endforeach()
