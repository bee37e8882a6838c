larder_test(lua
  SOURCES cache_test.cpp conversion_test.cpp limits_test.cpp sandbox_test.cpp
  LINK larder_lua)
larder_pytests()
