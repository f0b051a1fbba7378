cmake_minimum_required(VERSION 3.25)
project(cria VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "An embeddable generation engine for LLaMA-style models")

set(CRIA_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (if there is a compiler), ON or OFF")
option(CRIA_BUILD_TOOLS "Build the commands and examples" ${PROJECT_IS_TOP_LEVEL})
option(CRIA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CRIA_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/BuildSettings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(kernels)
add_subdirectory(tokenizer)
add_subdirectory(engine)
if(CRIA_BUILD_TOOLS OR CRIA_BUILD_TESTS)
  add_subdirectory(tools)
endif()
if(CRIA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
