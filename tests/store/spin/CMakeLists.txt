# The model holds none of Larder's code, so the sanitizers have nothing to add.
if(LARDER_SANITIZE)
  return()
endif()

set(verify ${CMAKE_CURRENT_SOURCE_DIR}/verify.sh)
add_test(NAME store_spin COMMAND ${verify})
add_test(NAME store_spin_needs_version_check COMMAND ${verify} NO_VERSION_CHECK)
add_test(NAME store_spin_needs_generation_check COMMAND ${verify} NO_GENERATION_CHECK)
add_test(NAME store_spin_needs_count_check COMMAND ${verify} NO_COUNT_CHECK)
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 300)
