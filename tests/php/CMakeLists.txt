# PHP cannot load an extension that needs a sanitizer's or libFuzzer's runtime.
if(LARDER_SANITIZE OR LARDER_SANITIZE_THREADS OR LARDER_FUZZ)
  return()
endif()

if(LARDER_BENCH)
  larder_pytests()
else()
  larder_pytests(EXCEPT bench)
endif()
