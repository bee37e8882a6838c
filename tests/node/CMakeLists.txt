# Node cannot load an addon that needs a sanitizer's or libFuzzer's runtime.
if(LARDER_SANITIZE OR LARDER_SANITIZE_THREADS OR LARDER_FUZZ)
  return()
endif()

set(modules ${CMAKE_CURRENT_SOURCE_DIR}/node_modules)
set(LARDER_NODE_API_HEADERS ${modules}/node-api-headers/include)
if(NOT EXISTS ${LARDER_NODE_API_HEADERS})
  # The rest of the project builds without npm, but these tests must not vanish unnoticed.
  add_test(NAME node_packages COMMAND sh -c
           "echo 'Run scripts/test, or npm ci in tests/node and then cmake again.'; exit 1")
  return()
endif()
add_subdirectory(${PROJECT_SOURCE_DIR}/client/node ${PROJECT_BINARY_DIR}/client/node)

set(environment ${test_environment} NODE_PATH=${PROJECT_BINARY_DIR}/node:${modules}
                LARDER_PYTHON=${LARDER_PYTHON})
function(larder_node_test name)
  add_test(NAME node_${name} COMMAND node ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(node_${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
endfunction()

file(GLOB scripts CONFIGURE_DEPENDS client/*.test.js)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  larder_node_test(${name} ${script})
endforeach()
larder_node_test(keyv_suite ${modules}/vitest/vitest.mjs run --no-cache --pool=threads keyv.spec.js)

if(LARDER_BENCH)
  # Only that every row runs and every read hits. No figure is judged.
  larder_node_test(bench_smoke ${PROJECT_SOURCE_DIR}/bench/node_client.cjs
                   --larderd $<TARGET_FILE:larderd> --valkey redis-server
                   --keys 50 --seconds 0.005 --rounds 1)
endif()
