# Debian 12's versions are the floor. tools/dev/packages.txt names the packages.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CURL REQUIRED)
pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)
pkg_check_modules(SentencePiece REQUIRED IMPORTED_TARGET sentencepiece)
pkg_check_modules(Pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(Utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

if(CRIA_BUILD_TOOLS OR CRIA_BUILD_TESTS)
  find_package(CLI11 2.1 REQUIRED)
  pkg_check_modules(Editline REQUIRED IMPORTED_TARGET libedit)
endif()
if(CRIA_BUILD_TESTS)
  find_package(GTest 1.12 REQUIRED)
endif()
