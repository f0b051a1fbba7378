# A user's project, which tools/dev/check_package.sh builds both ways.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(FETCHCONTENT_SOURCE_DIR_CRIA)
  include(FetchContent)
  FetchContent_Declare(cria GIT_REPOSITORY ${FETCHCONTENT_SOURCE_DIR_CRIA})
  FetchContent_MakeAvailable(cria)
else()
  find_package(cria 0.2 REQUIRED)
endif()

add_executable(from_cpp main.cpp)
target_link_libraries(from_cpp PRIVATE cria::cria cria::hub)

add_executable(from_c main.c)
target_link_libraries(from_c PRIVATE cria::cria)
target_compile_options(from_c PRIVATE -std=c99 -Wall -Wextra -Wpedantic -Werror)
