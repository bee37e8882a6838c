# Python cannot load an extension that needs ASan's or libFuzzer's runtime.
if(LARDER_SANITIZE OR LARDER_FUZZ)
  return()
endif()
add_subdirectory(${PROJECT_SOURCE_DIR}/client/python ${PROJECT_BINARY_DIR}/client/python)

set(environment LARDER_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests
                PYTHONDONTWRITEBYTECODE=1)
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "^test_" "python_" name ${name})
  add_test(NAME ${name}
           COMMAND ${LARDER_PYTHON} -m pytest -q -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
endforeach()

if(LARDER_BENCH)
  # Only that every row runs and every read hits. No figure is judged.
  add_test(NAME python_bench_smoke
           COMMAND ${LARDER_PYTHON} ${PROJECT_SOURCE_DIR}/bench/python_client.py
                   --larderd $<TARGET_FILE:larderd> --keys 50 --calls 50 --rounds 1)
  set_tests_properties(python_bench_smoke PROPERTIES TIMEOUT 120 ENVIRONMENT "${environment}")
endif()
