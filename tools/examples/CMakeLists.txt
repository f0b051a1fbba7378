# Each .cpp file here is a program. The folder is also a project, for an installed cria:
#   cmake -S tools/examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)

if(NOT TARGET cria::cria)
  project(cria_examples LANGUAGES CXX)
  find_package(cria REQUIRED)
  find_package(Threads REQUIRED)
  find_package(Boost 1.81 CONFIG QUIET)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  file(STRINGS ${source} boost_includes REGEX "^#include <boost/")
  if(boost_includes AND NOT TARGET Boost::headers)
    message(STATUS "Leaving out ${name}, which needs Boost's headers")
    continue()
  endif()
  add_executable(cria-example-${name} ${source})
  target_link_libraries(cria-example-${name} PRIVATE
    cria::cria cria::hub Threads::Threads $<TARGET_NAME_IF_EXISTS:Boost::headers>)
endforeach()
