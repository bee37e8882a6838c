find_package(fmt REQUIRED)
larder_library(base SOURCES glob.cpp text.cpp LINK fmt::fmt)
