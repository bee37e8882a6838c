larder_test(server SOURCES memory_limit_test.cpp waiting_test.cpp LINK larder_server)
larder_pytests()
