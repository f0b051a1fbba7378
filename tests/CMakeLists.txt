include(GoogleTest)

# cria_add_tests(NAME SOURCES ... LIBRARIES ...) builds one test program and registers its tests.
function(cria_add_tests name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE CRIA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
  # Optimising assertions costs more build time than it saves in running them.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

add_subdirectory(tokenizer)
add_subdirectory(chat)
add_subdirectory(fuzz)
add_subdirectory(hub)

add_library(cria_test_support STATIC
  support/reference_model.cpp support/reference_sampler.cpp support/tiny_model.cpp)
target_link_libraries(cria_test_support PUBLIC cria_core cria_rigs)
target_compile_options(cria_test_support PRIVATE -O1)

add_subdirectory(kernels)
add_subdirectory(engine)
add_subdirectory(tools)
add_subdirectory(server)
