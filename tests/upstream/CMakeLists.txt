larder_test(upstream SOURCES reply_parser_test.cpp LINK larder_resp larder_upstream)
larder_pytests()
