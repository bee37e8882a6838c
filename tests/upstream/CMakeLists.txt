larder_test(upstream SOURCES reply_parser_test.cpp LINK larder_resp larder_upstream)
larder_pytests()

# These are about larder-cli and liblarder too; see cli_for() in tests/support/programs.py.
set_property(TEST upstream_operations upstream_outages upstream_transparent_cli
             APPEND PROPERTY ENVIRONMENT LARDER_ROUTINE_CLI=)
