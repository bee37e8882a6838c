larder_library(metrics SOURCES front.cpp http.cpp page.cpp LINK larder_base)
