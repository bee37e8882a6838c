# These run none of Larder's C++, so the sanitizers have nothing to add.
if(NOT LARDER_SANITIZE)
  larder_pytests()
endif()
