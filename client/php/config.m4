dnl Builds the extension with the client library inside it.

PHP_ARG_ENABLE([larder],
  [whether to enable Larder],
  [AS_HELP_STRING([--enable-larder], [Enable the client of the Larder cache])],
  [yes])

if test "$PHP_LARDER" != "no"; then
  PHP_REQUIRE_CXX()
  larder_root=`cd "$srcdir/../.." && pwd`
  if test ! -d "$larder_root/client/src"; then
    AC_MSG_ERROR([the client library is not in $larder_root/client/src; build in Larder's source])
  fi

  AC_LANG_PUSH([C++])
  AC_CHECK_HEADERS([boost/version.hpp xxhash.h], [],
    [AC_MSG_ERROR([$ac_header is missing; on Debian, install libboost-dev and libxxhash-dev])])
  AC_LANG_POP([C++])

  larder_version=`sed -n 's/^project.larder VERSION \([[0-9.]]*\).*/\1/p' "$larder_root/CMakeLists.txt"`
  dnl As one unit, like the CMake build, so that the headers are parsed once.
  {
    echo "#define LARDER_VERSION \"$larder_version\""
    echo "#define LARDER_TLS_MODEL \"local-dynamic\""
    for larder_source in "$larder_root"/client/src/*.cpp "$larder_root"/client/php/src/*.cpp; do
      case $larder_source in
        */module.cpp) ;;
        *) echo "#include \"$larder_source\"" ;;
      esac
    done
  } >larder_sources.hpp

  PHP_ADD_INCLUDE([$larder_root])
  PHP_ADD_INCLUDE([$larder_root/client/include])
  dnl Never unloaded, since the client leaves handlers for fork and for the end of a thread.
  LARDER_SHARED_LIBADD="-Wl,-z,nodelete -Wl,--version-script=$larder_root/client/php/src/exports.map"
  PHP_SUBST([LARDER_SHARED_LIBADD])
  PHP_NEW_EXTENSION([larder], [src/module.cpp], [$ext_shared], [],
    [-std=c++20 -fno-plt -fvisibility=hidden -DZEND_ENABLE_STATIC_TSRMLS_CACHE=1 -include larder_sources.hpp],
    [cxx])
  PHP_ADD_BUILD_DIR([$ext_builddir/src])
fi
