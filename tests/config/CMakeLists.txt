larder_test(config
  SOURCES config_test.cpp database_test.cpp password_test.cpp redis_conf_test.cpp upstream_test.cpp
          values_test.cpp
  LINK larder_config)
target_compile_definitions(config_test PRIVATE LARDER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
larder_pytests()
