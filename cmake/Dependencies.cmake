# Debian 12's versions are the floor. tools/dev/packages.txt names the packages.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CURL REQUIRED)
pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)
pkg_check_modules(Oniguruma REQUIRED IMPORTED_TARGET oniguruma>=6.9.8)
# Debian's build exports a regcomp of its own, with other types. A program that links it directly
# must find the C library's first, and g++ would move a plain -lc to the end.
set_property(TARGET PkgConfig::Oniguruma PROPERTY INTERFACE_LINK_LIBRARIES
             -l:libc.so.6 ${Oniguruma_LINK_LIBRARIES})
pkg_check_modules(Utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

if(CRIA_BUILD_TOOLS OR CRIA_BUILD_TESTS)
  find_package(CLI11 2.1 REQUIRED)
  pkg_check_modules(Editline REQUIRED IMPORTED_TARGET libedit)
endif()
if(CRIA_BUILD_TESTS)
  find_package(GTest 1.12 REQUIRED)
  # For the mock of the Hub.
  pkg_check_modules(Httplib IMPORTED_TARGET cpp-httplib>=0.11)
  # Debian builds it with Meson. Built with CMake, it comes with no file for pkg-config.
  if(NOT Httplib_FOUND)
    find_package(httplib REQUIRED)
    add_library(PkgConfig::Httplib ALIAS httplib::httplib)
  endif()
endif()
