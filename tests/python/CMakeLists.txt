# Python cannot load an extension that needs ASan's or libFuzzer's runtime.
if(LARDER_SANITIZE OR LARDER_FUZZ)
  return()
endif()
add_subdirectory(${PROJECT_SOURCE_DIR}/client/python ${PROJECT_BINARY_DIR}/client/python)

larder_pytests()

if(LARDER_BENCH)
  # Only that every row runs and every read hits. No figure is judged.
  add_test(NAME python_bench_smoke
           COMMAND ${LARDER_PYTHON} ${PROJECT_SOURCE_DIR}/bench/python_client.py
                   --larderd $<TARGET_FILE:larderd> --keys 50 --calls 50 --rounds 1)
  set_tests_properties(python_bench_smoke PROPERTIES TIMEOUT 120 ENVIRONMENT "${test_environment}")
endif()
