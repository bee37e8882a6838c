if(LARDER_SANITIZE)
  # These package the build or link other programs to it, which needs the ordinary build.
  larder_pytests(EXCEPT consumers packages phpize readme)
else()
  larder_pytests()
endif()
