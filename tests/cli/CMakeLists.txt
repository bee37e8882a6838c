# Every command runs in this build's own larder-cli; see cli_for() in tests/support/programs.py.
larder_pytests(ENVIRONMENT LARDER_ROUTINE_CLI=)
